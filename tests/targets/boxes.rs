// Allocates through the four functions of mimalloc that its Rust crate uses. Each line of input keeps blocks of
// 1,000, 2,000 and 30,000 bytes, and frees two.
use std::alloc::{GlobalAlloc, Layout};
use std::io::BufRead;

#[link(name = "mimalloc", kind = "static")]
extern "C" {
    fn mi_malloc_aligned(size: usize, align: usize) -> *mut u8;
    fn mi_zalloc_aligned(size: usize, align: usize) -> *mut u8;
    fn mi_realloc_aligned(block: *mut u8, size: usize, align: usize) -> *mut u8;
    fn mi_free(block: *mut u8);
}

struct Mimalloc;

unsafe impl GlobalAlloc for Mimalloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        mi_malloc_aligned(layout.size(), layout.align())
    }
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        mi_zalloc_aligned(layout.size(), layout.align())
    }
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        mi_realloc_aligned(block, size, layout.align())
    }
    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        mi_free(block)
    }
}

#[global_allocator]
static ALLOCATOR: Mimalloc = Mimalloc;
static mut SEEN: *const u8 = std::ptr::null();

fn seen(bytes: Vec<u8>) -> Vec<u8> {
    unsafe { std::ptr::write_volatile(std::ptr::addr_of_mut!(SEEN), bytes.as_ptr()) };
    bytes
}

#[inline(never)]
fn keep() {
    seen(Vec::with_capacity(1000)).leak();
    seen(vec![0; 2000]).leak();
    let mut grown = seen(Vec::with_capacity(10));
    grown.reserve_exact(30000);
    seen(grown).leak();
    seen(Vec::with_capacity(4000));
}

fn main() {
    let input = std::io::stdin();
    println!("ready");
    for _ in input.lock().lines() {
        keep();
        println!("done");
    }
}
