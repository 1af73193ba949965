// A producer outruns its consumer over an unbounded channel.
use std::{io::Read, sync::mpsc, thread, time::Duration};

#[inline(never)]
fn encode_event(number: usize) -> Vec<u8> {
    vec![number as u8 | 1; 8000]
}

fn main() {
    let (sender, receiver) = mpsc::channel::<Vec<u8>>();
    thread::spawn(move || {
        for event in receiver {
            assert!(event[0] != 0);
            thread::sleep(Duration::from_millis(50));
        }
    });
    thread::spawn(move || {
        for number in 0..40_000 {
            sender.send(encode_event(number)).unwrap();
            thread::sleep(Duration::from_millis(5));
        }
    });
    println!("ready");
    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
}
