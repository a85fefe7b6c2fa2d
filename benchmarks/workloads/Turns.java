/** As turns.c. Run it with inlining off. */
public class Turns {
    static int sink;
    static void a3() { sink++; }
    static void a2() { a3(); sink++; }
    static void a1() { a2(); sink++; }
    static void a0() { a1(); sink++; }
    static void b3() { for (int i = 0; i < 3; i++) sink ^= sink << i; }
    static void b2() { b3(); sink++; }
    static void b1() { b2(); sink++; }
    static void b0() { b1(); sink++; }

    public static void main(String[] arguments) {
        long end = System.currentTimeMillis() + Long.parseLong(arguments[0]);
        while (System.currentTimeMillis() < end)
            for (int i = 0; i < 100_000; i++) { a0(); b0(); }
    }
}
