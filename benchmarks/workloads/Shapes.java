import java.util.*;

/** Recursion, collections, virtual calls and a loop that is compiled while it runs. */
public class Shapes {
    static int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }

    static long tally(int count) {
        Map<String, Integer> seen = new HashMap<>();
        for (int i = 0; i < count; i++) seen.merge("key" + i % 5000, 1, Integer::sum);
        List<String> keys = new ArrayList<>(seen.keySet());
        Collections.sort(keys);
        return keys.stream().mapToLong(String::length).sum();
    }

    public static void main(String[] arguments) {
        long sum = 0;
        for (int round = 0; round < 100; round++) sum += fib(30) + tally(100_000);
        for (long i = 0; i < 300_000_000L; i++) sum += i ^ sum >> 3;
        System.out.println(sum);
    }
}
