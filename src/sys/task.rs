//! Work that moves from thread to thread, written as one `async` function.
//!
//! There is no runtime and no waker. A task runs on the thread that spawns it until it calls
//! [`suspend`], which hands it to a queue or a callback. Whoever holds it then runs it further, on
//! their own thread. Dropping a suspended task cancels it. A task may await only futures that are
//! built from [`suspend`].

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use crossbeam::atomic::AtomicCell;

type Task = Pin<Box<dyn Future<Output = ()> + Send>>;
type Wakeup = Box<dyn FnOnce()>;
type HandOver = Box<dyn FnOnce(Task)>;

thread_local! {
    /// Where the task that has just been suspended on this thread is to go.
    static HAND_OVER: Cell<Option<HandOver>> = const { Cell::new(None) };
    /// The wake-ups that wait for the end of [`together`], while that runs.
    static HELD_WAKEUPS: RefCell<Option<Vec<Wakeup>>> = const { RefCell::new(None) };
}

/// Runs `resume`, which resumes many tasks, and only then wakes the threads that they have work for.
/// A thread that was woken at once could take this core for each task in turn.
pub fn together(resume: impl FnOnce()) {
    let outer = HELD_WAKEUPS.replace(Some(Vec::new()));
    resume();
    HELD_WAKEUPS.replace(outer).into_iter().flatten().for_each(|wake| wake());
}

/// Calls `wake` now, or at the end of [`together`].
pub fn wake_soon(wake: impl FnOnce() + 'static) {
    let wake = HELD_WAKEUPS.with_borrow_mut(|held| match held {
        Some(held) => {
            held.push(Box::new(wake));
            None
        }
        None => Some(wake),
    });
    wake.into_iter().for_each(|wake| wake());
}

/// Runs `work` on this thread until it ends or is suspended.
pub fn spawn(work: impl Future<Output = ()> + Send + 'static) {
    run(Box::pin(work));
}

fn run(mut task: Task) {
    if task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
        HAND_OVER.take().expect("a task awaits only `suspend`")(task);
    }
}

/// A task that waits for a value.
pub struct Suspended<T> {
    task: Task,
    value: Arc<AtomicCell<Option<T>>>,
}

impl<T> Suspended<T> {
    /// Runs the task on this thread, until it ends or is suspended again.
    pub fn resume(self, value: T) {
        self.value.store(Some(value));
        run(self.task);
    }
}

/// Suspends the calling task, gives it to `hand_over`, and returns the value it is resumed with.
pub async fn suspend<T: Send + 'static>(hand_over: impl FnOnce(Suspended<T>) + 'static) -> T {
    let slot = Arc::new(AtomicCell::new(None));
    let value = Arc::clone(&slot);
    HAND_OVER.set(Some(Box::new(|task| hand_over(Suspended { task, value }))));
    poll_fn(|_| slot.take().map_or(Poll::Pending, Poll::Ready)).await
}
