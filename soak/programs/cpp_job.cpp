// Sorts, sleeps, waits for a mutex and keeps buffers. It states their costs as plants.py does.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <ctime>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

using namespace std::chrono_literals;

static long now(clockid_t clock) {
    timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

// States, as it goes out of scope, what the line after its own has cost.
struct Plant {
    const char *method;
    clockid_t clock;
    int line;
    long start;
    Plant(const char *method, clockid_t clock, int line = __builtin_LINE() + 1)
        : method(method), clock(clock), line(line), start(now(clock)) {}
    ~Plant() { std::printf("planted %s %d %ld\n", method, line, now(clock) - start); }
};

constexpr int BLOCK = 1'200'000, KEYS = 100'000, ROUNDS = 50;
static std::mutex ledger;
static auto &history = *new std::vector<std::vector<char>>;

__attribute__((noinline)) unsigned median(const std::vector<unsigned> &unsorted) {
    auto keys = unsorted;
    Plant cpu("cpu", CLOCK_THREAD_CPUTIME_ID), wall("wall", CLOCK_MONOTONIC);
    std::sort(keys.begin(), keys.end());
    return keys[KEYS / 2];
}

static void upload() {
    Plant wall("wall", CLOCK_MONOTONIC);
    std::this_thread::sleep_for(300ms);
}

static void book() {
    Plant contention("contention", CLOCK_MONOTONIC), wall("wall", CLOCK_MONOTONIC);
    std::lock_guard guard(ledger);
}

int main() {
    std::vector<unsigned> keys(KEYS);
    unsigned state = 1, sum = 0;
    for (auto &key : keys) key = state = state * 1664525 + 1013904223;
    for (int round = 0; round < ROUNDS; round++) {
        keys[round] = sum += median(keys);
        std::printf("planted memory %d %d\n", __LINE__ + 1, BLOCK);
        history.emplace_back(BLOCK, 'h');
    }
    std::printf("called median %d\n", ROUNDS);
    upload();

    std::promise<void> is_held;
    std::thread holder([&] {
        std::lock_guard guard(ledger);
        is_held.set_value();
        std::this_thread::sleep_for(150ms);
    });
    is_held.get_future().wait();
    book();
    holder.join();
    std::printf("%u %zu\n", sum, history.size());
}
