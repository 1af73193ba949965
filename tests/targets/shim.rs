// For each line, a new thread's closure keeps 70,000 bytes and a function keeps 50,000, through the program's
// own GlobalAlloc.
use std::alloc::{GlobalAlloc, Layout, System};
use std::io::BufRead;

extern "C" {
    fn prctl(option: i32, argument: i64) -> i32;
}

// Hides the value from the optimiser.
fn keep<T: Copy>(value: T) -> T {
    unsafe { std::ptr::read_volatile(&value) }
}

struct Shim;

unsafe impl GlobalAlloc for Shim {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        keep(System.alloc(layout))
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        System.dealloc(block, layout)
    }
}

#[global_allocator]
static SHIM: Shim = Shim;

#[inline(never)]
fn stock() {
    keep(vec![1u8; 50_000].leak().as_ptr()); // @stock
}

fn main() {
    unsafe { prctl(0x59616d61, -1) }; // PR_SET_PTRACER, for anyone
    println!("ready");
    for _ in std::io::stdin().lock().lines() {
        let worker = std::thread::spawn(|| {
            keep(vec![1u8; 70_000].leak().as_ptr()); // @closure
            stock();
            keep(0);
        });
        worker.join().unwrap();
        println!("done");
    }
}
