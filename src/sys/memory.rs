//! Mapped files, mapped slots and prefetching.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::{fs, io, slice};

use memmap2::{Advice, MmapOptions, MmapRaw, UncheckedAdvice};

const HUGE_PAGE_BYTES: usize = 2 << 20;
/// The kernel may read no more than this ahead for one call.
const READ_AHEAD_STEP_BYTES: usize = 128 << 10;
/// Locking holds up other changes to the address space, so it goes in steps of this size.
const PIN_STEP_BYTES: usize = 4 << 20;

/// A file that only grows, mapped once, read-only, at the size that it may reach. Readers see only
/// its *published* bytes: those that are known to be written.
pub struct Mapping {
    map: MmapRaw,
    published: AtomicUsize,
    /// How many of those are locked in memory.
    pinned: AtomicUsize,
}

impl Mapping {
    /// Maps `file`, and publishes all that it holds now.
    ///
    /// # Safety
    /// While the mapping lives, its published bytes must be neither changed nor cut off.
    pub(crate) unsafe fn new(file: &fs::File, capacity: usize) -> io::Result<Self> {
        let length = file.metadata()?.len() as usize;
        let map = MmapOptions::new().len(capacity.max(length).max(1)).map_raw_read_only(file)?;
        Ok(Self { map, published: AtomicUsize::new(length), pinned: AtomicUsize::new(0) })
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        let length = self.published.load(Ordering::Acquire);
        // SAFETY: `length` is within the mapping, which lives as long as `self`. The callers of
        // `new` and `publish` promise that those bytes are in the file, and stay as they are.
        unsafe { slice::from_raw_parts(self.map.as_ptr(), length) }
    }

    /// Returns the first bytes, as far as reading them cannot wait for the disk.
    #[inline]
    pub fn pinned(&self) -> &[u8] {
        let length = self.pinned.load(Ordering::Acquire);
        // SAFETY: as in `bytes`, since only published bytes are pinned.
        unsafe { slice::from_raw_parts(self.map.as_ptr(), length) }
    }

    /// Locks all the published bytes in memory, reading them from the disk if need be. Only one
    /// thread at a time may pin or unpin.
    pub(crate) fn pin(&self) -> io::Result<()> {
        let bytes = self.bytes();
        let start = self.pinned().len().next_multiple_of(rustix::param::page_size());
        for step in bytes.get(start..).unwrap_or_default().chunks(PIN_STEP_BYTES) {
            // SAFETY: the bytes are mapped, and locking does not change them.
            let locked = unsafe { rustix::mm::mlock(step.as_ptr().cast_mut().cast(), step.len()) };
            locked.inspect_err(|_| self.unlock())?;
        }
        self.pinned.store(bytes.len(), Ordering::Release);
        Ok(())
    }

    pub(crate) fn unpin(&self) {
        if !self.pinned().is_empty() {
            self.unlock();
        }
    }

    fn unlock(&self) {
        self.pinned.store(0, Ordering::Release);
        // Unlocking fails only for memory that is not mapped.
        let _ = self.map.unlock();
        // SAFETY: the mapping is shared and read-only, so its pages come back with the same bytes.
        let _ = unsafe { self.map.unchecked_advise(UncheckedAdvice::DontNeed) };
    }

    /// # Safety
    /// The file must hold `length` bytes, and the rule of [`Mapping::new`] then covers them all.
    pub(crate) unsafe fn publish(&self, length: usize) {
        assert!(length <= self.map.len(), "a segment outgrew its mapping");
        self.published.fetch_max(length, Ordering::Release);
    }

    /// Hides the bytes from `length` on, so that they may be cut off.
    pub(crate) fn withdraw(&mut self, length: usize) {
        self.unpin();
        *self.published.get_mut() = length.min(*self.published.get_mut());
    }

    /// Turns read-ahead on or off. It suits a scan, but for redirects it would waste the page cache.
    pub(crate) fn expect_scan(&self, scan: bool) {
        // Advice is a hint, and all works without it.
        let _ = self.map.advise(if scan { Advice::Sequential } else { Advice::Random });
    }

    /// Starts reading some bytes from the disk, without waiting for them.
    pub(crate) fn read_ahead(&self, offset: usize, length: usize) {
        let end = self.bytes().len().min(offset + length);
        for start in (offset..end).step_by(READ_AHEAD_STEP_BYTES) {
            let length = READ_AHEAD_STEP_BYTES.min(end - start);
            let _ = self.map.advise_range(Advice::WillNeed, start, length);
        }
    }
}

/// An alias, so that `tests/interleavings.rs` can run the table on a model checker's atomics.
pub type Slot = AtomicU64;

/// Zeroed atomic words in anonymous memory, in huge pages if they fill one.
pub struct Slots {
    map: MmapRaw,
    offset: usize,
    count: usize,
}

impl Slots {
    pub fn new(count: usize) -> Self {
        let bytes = count * size_of::<AtomicU64>();
        let alignment =
            if bytes >= HUGE_PAGE_BYTES { HUGE_PAGE_BYTES } else { align_of::<AtomicU64>() };
        let map = MmapOptions::new().len(bytes + alignment).map_anon();
        let map = MmapRaw::from(map.expect("out of memory for the table"));
        let offset = map.as_ptr().align_offset(alignment);
        let _ = map.advise_range(Advice::HugePage, offset, bytes);
        Self { map, offset, count }
    }

    /// Sets all words to zero, and gives their memory back.
    pub fn clear(&self) {
        // SAFETY: the memory stays mapped, and is reached only as atomics, which may change at any time.
        let cleared = unsafe { self.map.unchecked_advise(UncheckedAdvice::DontNeed) };
        if cleared.is_err() {
            self.words().iter().for_each(|word| word.store(0, Ordering::Relaxed));
        }
    }

    #[inline]
    pub fn words(&self) -> &[Slot] {
        // SAFETY: `new` mapped `count` aligned, writable words at `offset`. Zero is a valid atomic,
        // the mapping lives as long as `self`, and nothing else reaches it.
        unsafe { slice::from_raw_parts(self.map.as_ptr().add(self.offset).cast(), self.count) }
    }
}

/// Starts to bring a value into the cache.
#[inline]
pub fn prefetch<T>(value: &T) {
    let address = std::ptr::from_ref(value).cast::<i8>();
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing and cannot fault, and every x86-64 has SSE.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch changes nothing and cannot fault.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{0}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}
