//! The monoio tasks. Each waits for one thing, reports it, and pauses until the driver resumes it.
//!
//! monoio cannot safely drop an unfinished read or write, so a shutdown of its socket ends it.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::os::fd::AsFd;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Poll, Waker};

use monoio::buf::IoBuf;
use monoio::io::{AsyncReadRent, AsyncWriteRent};
use monoio::net::UnixStream;

use crate::server::worker::TICK;

pub(super) enum TaskEvent {
    Read(Rc<TaskLink>, io::Result<usize>, Vec<u8>),
    WrotePart(Rc<TaskLink>),
    Wrote(Rc<TaskLink>, io::Result<Vec<u8>>),
    ListenerReady(usize),
    QuicReady(usize),
    Wake,
    Timer,
}

/// Hands one value at a time from the driver to a task.
#[derive(Default)]
pub(super) struct Handoff<T> {
    value: Cell<Option<T>>,
    waker: Cell<Option<Waker>>,
    closed: Cell<bool>,
}

impl<T> Handoff<T> {
    pub fn give(&self, value: T) {
        self.value.set(Some(value));
        self.wake();
    }

    /// Ends the task.
    pub fn close(&self) {
        self.closed.set(true);
        self.wake();
    }

    pub fn is_closed(&self) -> bool {
        self.closed.get()
    }

    fn wake(&self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }

    async fn next(&self) -> Option<T> {
        let value = poll_fn(|_| self.value.take().map_or(Poll::Pending, Poll::Ready));
        self.unless_closed(value).await
    }

    async fn unless_closed<U>(&self, future: impl Future<Output = U>) -> Option<U> {
        let mut future = pin!(future);
        poll_fn(|context| {
            if self.is_closed() {
                return Poll::Ready(None);
            }
            let outcome = future.as_mut().poll(context).map(Some);
            self.waker.set(outcome.is_pending().then(|| context.waker().clone()));
            outcome
        })
        .await
    }
}

/// Gathers the events of a round.
#[derive(Default)]
pub(super) struct EventQueue {
    events: RefCell<Vec<TaskEvent>>,
    not_empty: Handoff<()>,
}

impl EventQueue {
    fn report(&self, event: TaskEvent) {
        self.events.borrow_mut().push(event);
        self.not_empty.give(());
    }

    /// Waits for events, and swaps them into the empty `events`. The caller runs after the tasks
    /// that are already ready, so it gets all their events together.
    pub async fn collect(&self, events: &mut Vec<TaskEvent>) {
        self.not_empty.next().await;
        std::mem::swap(events, &mut self.events.borrow_mut());
    }
}

/// What a connection's two tasks share with the driver.
#[derive(Default)]
pub(super) struct TaskLink {
    pub id: usize,
    /// Takes the buffer to read into.
    pub reader: Handoff<Vec<u8>>,
    /// Takes the bytes to write.
    pub writer: Handoff<Vec<u8>>,
}

pub(super) async fn read(
    mut stream: impl AsyncReadRent,
    link: Rc<TaskLink>,
    queue: Rc<EventQueue>,
) {
    while let Some(buffer) = link.reader.next().await {
        let (result, buffer) = stream.read(buffer).await;
        queue.report(TaskEvent::Read(Rc::clone(&link), result, buffer));
    }
}

pub(super) async fn write(
    mut stream: impl AsyncWriteRent,
    link: Rc<TaskLink>,
    queue: Rc<EventQueue>,
) {
    while let Some(mut output) = link.writer.next().await {
        let mut sent = 0;
        let result = loop {
            let (result, rest) = stream.write(output.slice(sent..)).await;
            output = rest.into_inner();
            match result {
                Ok(0) => break Err(io::ErrorKind::WriteZero.into()),
                Ok(count) if sent + count == output.len() => break Ok(output),
                Ok(count) => sent += count,
                Err(error) => break Err(error),
            }
            queue.report(TaskEvent::WrotePart(Rc::clone(&link)));
        };
        queue.report(TaskEvent::Wrote(Rc::clone(&link), result));
    }
}

/// Spawns a task that, after each `give` on the result, reports `event` once `fd` is readable.
pub(super) fn watch(
    fd: impl AsFd,
    queue: &Rc<EventQueue>,
    event: impl Fn() -> TaskEvent + 'static,
) -> io::Result<Rc<Handoff<()>>> {
    // It need not be a Unix socket: that type is only monoio's way to wait on a descriptor.
    let watched = UnixStream::from_std(fd.as_fd().try_clone_to_owned()?.into())?;
    let handoff = Rc::new(Handoff::default());
    let (armed, queue) = (Rc::clone(&handoff), Rc::clone(queue));
    monoio::spawn(async move {
        while armed.next().await.is_some()
            && armed.unless_closed(watched.readable(false)).await.is_some()
        {
            queue.report(event());
        }
    });
    Ok(handoff)
}

/// Starts a round every tick, which an idle worker would otherwise not get.
pub(super) async fn tick(queue: Rc<EventQueue>) {
    loop {
        monoio::time::sleep(TICK).await;
        queue.report(TaskEvent::Timer);
    }
}
