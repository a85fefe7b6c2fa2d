// Three threads take turns with a Mutex, or with an RwLock, and time their own waits.
use std::sync::{Mutex, RwLock};
use std::thread;
use std::time::{Duration, Instant};

static MUTEX: Mutex<()> = Mutex::new(());
static RWLOCK: RwLock<()> = RwLock::new(());

fn compute(microseconds: u64) {
    let start = Instant::now();
    while start.elapsed() < Duration::from_micros(microseconds) {}
}

fn hold<T>(take: impl Fn() -> T) -> f64 {
    let start = Instant::now();
    let _guard = take();
    let waited = start.elapsed();
    compute(1000);
    waited.as_secs_f64()
}

fn work(uses_rwlock: bool) -> f64 {
    let mut waited = 0.0;
    for round in 0..200 {
        waited += match (uses_rwlock, round % 2) {
            (false, _) => hold(|| MUTEX.lock()),
            (true, 0) => hold(|| RWLOCK.read()),
            (true, _) => hold(|| RWLOCK.write()),
        };
        compute(250);
    }
    waited
}

fn main() {
    let uses_rwlock = std::env::args().len() > 1;
    let threads: Vec<_> = (0..3).map(|_| thread::spawn(move || work(uses_rwlock))).collect();
    let waited: f64 = threads.into_iter().map(|each| each.join().unwrap()).sum();
    println!("{{\"waited\": {}}}", waited);
}
