/** Spends two seconds in compiled methods that call each other. */
public class Spin {
    static long fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    public static void main(String[] arguments) {
        long end = System.nanoTime() + 2_000_000_000L, sum = 0;
        while (System.nanoTime() < end) sum += fibonacci(30);
        System.out.println(sum);
    }
}
