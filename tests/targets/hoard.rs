// Keeps a vector of 50,000 bytes for each line that it reads.
use std::io::BufRead;

extern "C" {
    fn prctl(option: i32, argument: i64) -> i32;
}

mod cellar {
    #[inline(never)]
    pub fn stock(shelves: &mut Vec<Vec<u8>>) {
        let mut shelf = Vec::with_capacity(50_000); // @stock
        shelf.push(1);
        shelves.push(shelf);
    }
}

fn main() {
    unsafe { prctl(0x59616d61, -1) }; // PR_SET_PTRACER, for anyone
    let mut shelves = Vec::new();
    println!("ready");
    for _ in std::io::stdin().lock().lines() {
        cellar::stock(&mut shelves);
        println!("done");
    }
}
