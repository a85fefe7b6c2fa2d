//! Sorts, sleeps, waits for a mutex and keeps buffers. It states their costs as plants.py does.
use std::panic::Location;
use std::sync::{mpsc, Mutex};
use std::thread;
use std::time::Duration;

const BLOCK: usize = 1_200_000;
const KEYS: usize = 300_000;
const ROUNDS: usize = 50;
const MONOTONIC: i32 = 1;
const THREAD_CPU: i32 = 3;

static LEDGER: Mutex<u32> = Mutex::new(0);

#[repr(C)]
struct Timespec {
    seconds: i64,
    nanoseconds: i64,
}

extern "C" {
    fn clock_gettime(clock: i32, time: *mut Timespec) -> i32;
}

fn now(clock: i32) -> i64 {
    let mut time = Timespec { seconds: 0, nanoseconds: 0 };
    unsafe { clock_gettime(clock, &mut time) };
    time.seconds * 1_000_000_000 + time.nanoseconds
}

/// States, as it is dropped, what the line after its own has cost.
struct Plant {
    method: &'static str,
    clock: i32,
    line: u32,
    start: i64,
}

#[track_caller]
fn plant(method: &'static str, clock: i32) -> Plant {
    Plant { method, clock, line: Location::caller().line() + 1, start: now(clock) }
}

impl Drop for Plant {
    fn drop(&mut self) {
        println!("planted {} {} {}", self.method, self.line, now(self.clock) - self.start);
    }
}

#[inline(never)]
fn median(unsorted: &[u32]) -> u32 {
    let mut keys = unsorted.to_vec();
    let _plants = (plant("cpu", THREAD_CPU), plant("wall", MONOTONIC));
    keys.sort_unstable();
    keys[KEYS / 2]
}

fn upload() {
    let _plant = plant("wall", MONOTONIC);
    thread::sleep(Duration::from_millis(300));
}

fn book() {
    let _plants = (plant("contention", MONOTONIC), plant("wall", MONOTONIC));
    *LEDGER.lock().unwrap() += 1;
}

fn main() {
    let next = |key: &u32| Some(key.wrapping_mul(1664525).wrapping_add(1013904223));
    let mut keys: Vec<u32> = std::iter::successors(Some(1), next).take(KEYS).collect();
    let (mut sum, mut history) = (0u32, Vec::new());
    for round in 0..ROUNDS {
        sum = sum.wrapping_add(median(&keys));
        keys[round] = sum;
        println!("planted memory {} {}", line!() + 1, BLOCK);
        history.push(vec![b'h'; BLOCK]);
    }
    println!("called median {}", ROUNDS);
    upload();

    let (tell, is_held) = mpsc::channel();
    let holder = thread::spawn(move || {
        let _guard = LEDGER.lock().unwrap();
        tell.send(()).unwrap();
        thread::sleep(Duration::from_millis(150));
    });
    is_held.recv().unwrap();
    book();
    holder.join().unwrap();
    println!("{} {}", sum, history.leak().len());
}
