// A library that the server shares among its applications, and so outlives them.
package shared;

import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.List;

public class Registry {
    public static final List<Runnable> LISTENERS = new ArrayList<>();
    public static final List<WeakReference<Thread>> HOOKS = new ArrayList<>(); // only to take them back
}
