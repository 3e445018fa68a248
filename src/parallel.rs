//! Runs tasks on a chosen number of threads, and stops them on request.
//!
//! Callers cut their work into tasks that do not depend on the thread count, and combine the
//! results in task order. That is what makes every result bit-identical for any count.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, TryRecvError, channel};
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Error, LARGE, Result, ensure_memory};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Going to sleep and waking again costs about this much, so shorter waits spin.
const SPIN_TIME: Duration = Duration::from_micros(100);

/// The calling thread and its helpers.
#[derive(Clone, Copy)]
pub struct Workers<'a> {
    threads: usize,
    interrupt: Option<&'a Interrupt<'a>>,
}

/// Asks now and then, on the thread that made it, whether the work should stop.
pub struct Interrupt<'a> {
    ask: &'a (dyn Fn() -> bool + Sync),
    owner: ThreadId,
    last_asked: Mutex<Instant>,
    raised: AtomicBool,
}

impl<'a> Interrupt<'a> {
    pub fn new(ask: &'a (dyn Fn() -> bool + Sync)) -> Self {
        let (owner, last_asked) = (thread::current().id(), Mutex::new(Instant::now()));
        Self { ask, owner, last_asked, raised: AtomicBool::new(false) }
    }

    fn is_raised(&self) -> bool {
        if !self.raised.load(Relaxed) && thread::current().id() == self.owner {
            let mut last_asked = self.last_asked.lock().expect("only the owner locks it");
            if last_asked.elapsed() >= POLL_INTERVAL {
                self.raised.store((self.ask)(), Relaxed);
                *last_asked = Instant::now();
            }
        }
        self.raised.load(Relaxed)
    }
}

impl<'a> Workers<'a> {
    pub fn new(threads: usize) -> Self {
        Self { threads: threads.max(1), interrupt: None }
    }

    pub fn interrupted_by(self, interrupt: &'a Interrupt<'a>) -> Self {
        Self { interrupt: Some(interrupt), ..self }
    }

    pub fn threads(self) -> usize {
        self.threads
    }

    /// The current thread alone, for work inside a task or too small to share.
    pub fn serial(self) -> Self {
        Self { threads: 1, ..self }
    }

    /// Fails once a stop was requested. `map` calls it before each task.
    pub fn check(self) -> Result<()> {
        match self.interrupt {
            Some(interrupt) if interrupt.is_raised() => Err(Error::Interrupted),
            _ => Ok(()),
        }
    }

    /// Applies `task` to every item, such as `0..n` or `out.chunks_mut(k)`, keeping their order.
    pub fn map<I, T>(self, items: I, task: impl Fn(I::Item) -> T + Sync) -> Result<Vec<T>>
    where
        I: IntoIterator<IntoIter: ExactSizeIterator + Send>,
        T: Send,
    {
        self.map_with(items, || (), |(), item| task(item))
    }

    /// Like `map`, lending each task a scratch value that is made once for each thread.
    pub fn map_with<I, S, T>(
        self,
        items: I,
        scratch: impl Fn() -> S + Sync,
        task: impl Fn(&mut S, I::Item) -> T + Sync,
    ) -> Result<Vec<T>>
    where
        I: IntoIterator<IntoIter: ExactSizeIterator + Send>,
        T: Send,
    {
        let items = items.into_iter();
        let helpers = self.threads.min(items.len()).saturating_sub(1);
        let queue = Mutex::new(items.enumerate());
        let next = || self.check().ok().and_then(|()| queue.lock().ok()?.next());
        let drain = || {
            let mut scratch = scratch();
            let numbered = std::iter::from_fn(next).map(|(k, item)| (k, task(&mut scratch, item)));
            numbered.collect::<Vec<_>>()
        };
        let mut results = if helpers == 0 { drain() } else { self.share(helpers, &drain)? };
        self.check()?;
        results.sort_by_key(|&(k, _)| k);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    /// Runs `drain` here and on `helpers` other threads, and joins what they return.
    fn share<T: Send>(self, helpers: usize, drain: &(dyn Fn() -> Vec<T> + Sync)) -> Result<Vec<T>> {
        ensure_memory(LARGE)?;
        let (sender, receiver) = channel();
        Ok(pool(self.threads - 1)?.in_place_scope(|scope| {
            for sender in std::iter::repeat_n(sender, helpers) {
                scope.spawn(move |_| drop(sender.send(drain())));
            }
            let mut results = drain();
            let idle_since = Instant::now();
            loop {
                let received = match receiver.try_recv() {
                    Err(TryRecvError::Empty) if idle_since.elapsed() < SPIN_TIME => continue,
                    Ok(part) => Ok(part),
                    Err(_) => receiver.recv_timeout(POLL_INTERVAL),
                };
                match received {
                    Ok(part) => results.extend(part),
                    // Only this thread can notice an interrupt on the helpers' behalf.
                    Err(RecvTimeoutError::Timeout) => drop(self.check()),
                    Err(RecvTimeoutError::Disconnected) => return results,
                }
            }
        }))
    }
}

/// Cuts `0..len` into consecutive ranges of at most `size`.
pub fn chunks(len: usize, size: usize) -> impl ExactSizeIterator<Item = Range<usize>> + Send {
    (0..len.div_ceil(size)).map(move |k| k * size..len.min((k + 1) * size))
}

/// A pool with at least `threads` threads, started on first use and again after a fork.
fn pool(threads: usize) -> Result<Arc<ThreadPool>> {
    static POOL: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);
    let process = std::process::id();
    let mut slot = POOL.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    // A forked child inherits the pool but not its threads, so it must not even drop it.
    std::mem::forget(slot.take_if(|(owner, _)| *owner != process));
    if let Some((_, pool)) = slot.as_ref()
        && pool.current_num_threads() >= threads
    {
        return Ok(Arc::clone(pool));
    }
    let built = ThreadPoolBuilder::new().num_threads(threads).build();
    let pool = Arc::new(built.map_err(|e| Error::Exhausted(format!("cannot start threads: {e}")))?);
    *slot = Some((process, Arc::clone(&pool)));
    Ok(pool)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_keep_the_order_of_the_items() {
        let squares: Vec<usize> = (0..1000).map(|k| k * k).collect();
        for threads in 1..5 {
            assert_eq!(Workers::new(threads).map(0..1000, |k| k * k).as_ref(), Ok(&squares));
        }
    }

    #[test]
    fn an_interrupt_stops_the_tasks() {
        let interrupt = Interrupt::new(&|| true);
        let workers = Workers::new(2).interrupted_by(&interrupt);
        let outcome = workers.map(0..100_000, |_| thread::sleep(Duration::from_millis(5)));
        assert_eq!(outcome, Err(Error::Interrupted));
    }
}
