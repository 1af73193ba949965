// For each line, a new thread's closure keeps 70,000 bytes and a function keeps 50,000, through the program's
// own GlobalAlloc.
use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::io::BufRead;

extern "C" {
    fn prctl(option: i32, argument: i64) -> i32;
}

struct Shim;

unsafe impl GlobalAlloc for Shim {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        black_box(System.alloc(layout))
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        System.dealloc(block, layout)
    }
}

#[global_allocator]
static SHIM: Shim = Shim;

#[inline(never)]
fn stock() {
    black_box(Vec::<u8>::with_capacity(50_000).leak()); // @stock
}

fn main() {
    unsafe { prctl(0x59616d61, -1) }; // PR_SET_PTRACER, for anyone
    println!("ready");
    for _ in std::io::stdin().lock().lines() {
        let worker = std::thread::spawn(|| {
            black_box(Vec::<u8>::with_capacity(70_000).leak()); // @closure
            stock();
            black_box(0);
        });
        worker.join().unwrap();
        println!("done");
    }
}
