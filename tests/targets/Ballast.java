// Keeps 100 MB of arrays until its input ends.
public class Ballast {
    public static void main(String[] arguments) throws Exception {
        byte[][] kept = new byte[100_000][1000];
        System.out.println("ready");
        System.in.read();
        java.lang.ref.Reference.reachabilityFence(kept);
    }
}
