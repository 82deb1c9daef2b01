//! Mapped files, mapped slots and prefetching.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::{fs, io, slice};

use memmap2::{Advice, MmapOptions, MmapRaw};

const HUGE_PAGE_BYTES: usize = 2 << 20;

/// A file that only grows, mapped once, read-only, at the size that it may reach. Readers see only
/// its *published* bytes: those that are known to be written.
pub struct Mapping {
    map: MmapRaw,
    published: AtomicUsize,
}

impl Mapping {
    /// Maps `file`, and publishes all that it holds now.
    ///
    /// # Safety
    /// While the mapping lives, its published bytes must be neither changed nor cut off.
    pub(crate) unsafe fn new(file: &fs::File, capacity: usize) -> io::Result<Self> {
        let length = file.metadata()?.len() as usize;
        let map = MmapOptions::new().len(capacity.max(length).max(1)).map_raw_read_only(file)?;
        Ok(Self { map, published: AtomicUsize::new(length) })
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        let length = self.published.load(Ordering::Acquire);
        // SAFETY: `length` is within the mapping, which lives as long as `self`. The callers of
        // `new` and `publish` promise that those bytes are in the file, and stay as they are.
        unsafe { slice::from_raw_parts(self.map.as_ptr(), length) }
    }

    /// # Safety
    /// The file must hold `length` bytes, and the rule of [`Mapping::new`] then covers them all.
    pub(crate) unsafe fn publish(&self, length: usize) {
        assert!(length <= self.map.len(), "a segment outgrew its mapping");
        self.published.fetch_max(length, Ordering::Release);
    }

    /// Hides the bytes from `length` on, so that they may be cut off.
    pub(crate) fn withdraw(&mut self, length: usize) {
        *self.published.get_mut() = length.min(*self.published.get_mut());
    }

    /// Turns read-ahead on or off. It suits a scan, but for redirects it would waste the page cache.
    pub(crate) fn expect_scan(&self, scan: bool) {
        // Advice is a hint, and all works without it.
        let _ = self.map.advise(if scan { Advice::Sequential } else { Advice::Random });
    }

    /// Starts reading some bytes from the disk, without waiting for them.
    pub(crate) fn read_ahead(&self, offset: usize, length: usize) {
        let length = length.min(self.bytes().len().saturating_sub(offset));
        let _ = self.map.advise_range(Advice::WillNeed, offset, length);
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
