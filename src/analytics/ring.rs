//! The bounded rings that carry events from one worker to the collector: one for clicks, and one for
//! misses, so that a flood of those drops no click.
//!
//! User agents and referrers repeat, so both ends keep a table of recent ones, and a text is sent
//! only when the table lacks it. A typical event is 22 bytes.

use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crossbeam::utils::CachePadded;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::misses::MissRef;
use crate::limits::MISSED_PATH_MAX_BYTES;
use crate::sys::metrics::{self, Counter};
use crate::sys::varint::{self, take_array};
use crate::visitor::preview::USER_AGENT_MAX_BYTES;

/// Slots in each table of recent texts.
pub(super) const TEXT_SLOTS: usize = 1024;
/// Longer texts are truncated.
const TEXT_MAX_BYTES: usize = USER_AGENT_MAX_BYTES;
const HEAD_BYTES: usize = 22;
const EVENT_MAX_BYTES: usize =
    HEAD_BYTES + 16 + 8 + 2 * (2 + TEXT_MAX_BYTES) + 4 + 2 + TEXT_MAX_BYTES;

const PREFETCH: u16 = 1;
const HAS_ADDRESS: u16 = 2;
const HAS_AGENT: u16 = 4;
const HAS_REFERER: u16 = 8;
const HAS_CODE: u16 = 16;
const HAS_TARGET: u16 = 32;

/// Returns what stands for a target in events and rollups, which never hold its URL.
pub fn target_key(url: &[u8]) -> NonZeroU64 {
    NonZeroU64::MIN | xxh3_64(url)
}

/// One counted redirect. An absent header is an empty slice.
#[derive(Clone, Copy, Debug, Default)]
pub struct Click<'a> {
    pub link: u64,
    /// The domain's fixed number.
    pub domain: u32,
    pub code: &'a [u8],
    /// Unix seconds.
    pub time: u64,
    /// Needed only if [`Producer::wants_address`].
    pub address: Option<IpAddr>,
    pub user_agent: &'a [u8],
    pub referer: &'a [u8],
    /// The value of `--country-header`, if a trusted proxy sent it.
    pub country: &'a [u8],
    pub prefetch: bool,
    /// The [`target_key`] of where the visitor was sent, if the link has rules.
    pub target: Option<NonZeroU64>,
}

/// The optional parts of a click that the collector needs.
#[derive(Clone, Debug, Default)]
pub(super) struct NeededFields {
    pub address: bool,
    /// The code and the whole referrer, which only sinks receive.
    pub raw: bool,
}

/// A worker's end of its ring.
pub struct Producer {
    ring: rtrb::Producer<u8>,
    misses: rtrb::Producer<u8>,
    dropped_misses: Counter,
    needed: NeededFields,
    seed: u64,
    agents: Box<[u64; TEXT_SLOTS]>,
    referers: Box<[u64; TEXT_SLOTS]>,
    event: Vec<u8>,
    dropped: Arc<CachePadded<AtomicU64>>,
}

/// The collector's end of a ring.
pub(super) struct Consumer {
    ring: rtrb::Consumer<u8>,
    misses: rtrb::Consumer<u8>,
    dropped: Arc<CachePadded<AtomicU64>>,
    drops_reported: u64,
}

pub(super) fn ring(capacity_bytes: usize, needed: NeededFields) -> (Producer, Consumer) {
    let (producer, consumer) = rtrb::RingBuffer::new(capacity_bytes);
    let (misses, missed) = rtrb::RingBuffer::new(capacity_bytes / 4);
    let help = "Misses that met a full ring, and are not in the list of misses.";
    let dropped = Arc::<CachePadded<AtomicU64>>::default();
    let producer = Producer {
        ring: producer,
        misses,
        dropped_misses: metrics::counter("misses_dropped_total", help, &[]),
        needed,
        seed: fastrand::u64(..),
        agents: Box::new([0; TEXT_SLOTS]),
        referers: Box::new([0; TEXT_SLOTS]),
        event: Vec::with_capacity(EVENT_MAX_BYTES),
        dropped: dropped.clone(),
    };
    (producer, Consumer { ring: consumer, misses: missed, dropped, drops_reported: 0 })
}

impl Producer {
    /// Returns false if nothing reads addresses, so the worker can skip the system call for one.
    pub fn wants_address(&self) -> bool {
        self.needed.address
    }

    /// Queues the event, or drops and counts it if the ring is full. Never waits or allocates.
    #[inline]
    pub fn record(&mut self, click: &Click<'_>) {
        if !self.try_record(click) {
            self.dropped.store(self.dropped.load(Relaxed) + 1, Relaxed);
        }
    }

    /// As [`Self::record`], for a path that led nowhere.
    pub fn record_miss(&mut self, domain: u32, path: &[u8], time: u64) {
        let path = &path[..path.len().min(MISSED_PATH_MAX_BYTES)];
        self.event.clear();
        MissRef::put(&mut self.event, [&domain.to_le_bytes(), path], 1, time);
        if self.misses.push_entire_slice(&self.event).is_err() {
            self.dropped_misses.increment();
        }
    }

    /// Queues the event, or returns false if the ring is full. For callers that would rather retry.
    pub fn try_record(&mut self, click: &Click<'_>) -> bool {
        let agent = truncate(click.user_agent);
        let referer = truncate(if self.needed.raw { click.referer } else { origin(click.referer) });
        let agent_hash = xxh3_64_with_seed(agent, self.seed);
        let referer_hash = xxh3_64_with_seed(referer, self.seed);
        let agent_slot = agent_hash as usize % TEXT_SLOTS;
        let referer_slot = referer_hash as usize % TEXT_SLOTS;
        let address = click.address.filter(|_| self.needed.address);
        let flags = (u16::from(click.prefetch) * PREFETCH)
            | (u16::from(address.is_some()) * HAS_ADDRESS)
            | (u16::from(self.agents[agent_slot] != agent_hash) * HAS_AGENT)
            | (u16::from(self.referers[referer_slot] != referer_hash) * HAS_REFERER)
            | (u16::from(click.target.is_some()) * HAS_TARGET)
            | (u16::from(self.needed.raw) * HAS_CODE);

        let mut head = [0; HEAD_BYTES];
        head[..8].copy_from_slice(&click.link.to_le_bytes());
        head[8..14].copy_from_slice(&click.time.to_le_bytes()[..6]);
        head[14..16].copy_from_slice(&flags.to_le_bytes());
        head[16..18].copy_from_slice(&(agent_slot as u16).to_le_bytes());
        head[18..20].copy_from_slice(&(referer_slot as u16).to_le_bytes());
        head[20..].copy_from_slice(&click.country.try_into().unwrap_or([0; 2]));

        let event = &mut self.event;
        event.clear();
        event.extend_from_slice(&head);
        match address {
            Some(IpAddr::V4(address)) => event.extend(address.to_ipv6_mapped().octets()),
            Some(IpAddr::V6(address)) => event.extend(address.octets()),
            None => {}
        }
        if let Some(target) = click.target {
            event.extend(target.get().to_le_bytes());
        }
        if flags & HAS_AGENT != 0 {
            varint::put_bytes(event, agent);
        }
        if flags & HAS_REFERER != 0 {
            varint::put_bytes(event, referer);
        }
        if flags & HAS_CODE != 0 {
            event.extend(click.domain.to_le_bytes());
            varint::put_bytes(event, truncate(click.code));
        }
        // The tables change only with a queued event, or the two ends would disagree.
        let queued = self.ring.push_entire_slice(event).is_ok();
        if queued {
            self.agents[agent_slot] = agent_hash;
            self.referers[referer_slot] = referer_hash;
        }
        queued
    }
}

fn truncate(text: &[u8]) -> &[u8] {
    &text[..text.len().min(TEXT_MAX_BYTES)]
}

/// Returns the scheme and host of a URL: everything before its third slash.
fn origin(url: &[u8]) -> &[u8] {
    memchr::memchr_iter(b'/', url).nth(2).map_or(url, |end| &url[..end])
}

/// A user agent or referrer in an event: its slot in the table, and its bytes if they are new.
#[derive(Debug, PartialEq)]
pub(super) struct CachedText<'a> {
    pub slot: usize,
    pub new: Option<&'a [u8]>,
}

/// A [`Click`] as the collector reads it.
#[derive(Debug)]
pub(super) struct ClickEvent<'a> {
    pub link: u64,
    pub time: u64,
    pub prefetch: bool,
    pub country: [u8; 2],
    pub address: Option<IpAddr>,
    pub target: Option<NonZeroU64>,
    pub agent: CachedText<'a>,
    pub referer: CachedText<'a>,
    pub domain: u32,
    pub code: &'a [u8],
}

impl Consumer {
    /// Calls `each` for every event queued before the call, and returns how many there were.
    /// `buffer` is scratch space.
    pub fn drain(&mut self, buffer: &mut Vec<u8>, mut each: impl FnMut(ClickEvent<'_>)) -> u64 {
        const CHUNK_BYTES: usize = 64 * 1024;
        let mut waiting = self.ring.slots();
        let mut events = 0;
        buffer.clear();
        while waiting > 0 {
            let Ok(chunk) = self.ring.read_chunk(waiting.min(CHUNK_BYTES)) else { break };
            waiting -= chunk.len();
            let (first, second) = chunk.as_slices();
            buffer.extend_from_slice(first);
            buffer.extend_from_slice(second);
            chunk.commit_all();

            let mut rest = &buffer[..];
            while let Some((event, after)) = parse(rest) {
                each(event);
                events += 1;
                rest = after;
            }
            buffer.drain(..buffer.len() - rest.len());
        }
        events
    }

    /// Returns the misses that were queued before the call. `buffer` is scratch space.
    pub fn take_misses<'a>(
        &mut self,
        buffer: &'a mut Vec<u8>,
    ) -> impl Iterator<Item = MissRef<'a>> {
        // They are queued whole, so the ring never ends in the middle of one.
        buffer.resize(self.misses.slots(), 0);
        self.misses.pop_entire_slice(buffer).expect("a ring loses nothing");
        MissRef::all(buffer)
    }

    /// Returns the number of events dropped since the last call.
    pub fn take_drops(&mut self) -> u64 {
        let dropped = self.dropped.load(Relaxed);
        dropped - std::mem::replace(&mut self.drops_reported, dropped)
    }

    /// Returns true once the producer is gone, and has left nothing to read or report.
    pub fn is_finished(&self) -> bool {
        self.ring.is_abandoned()
            && self.ring.is_empty()
            && self.misses.is_empty()
            && self.dropped.load(Relaxed) == self.drops_reported
    }
}

/// Returns the first event and the bytes after it, or `None` if the event is incomplete.
fn parse(mut bytes: &[u8]) -> Option<(ClickEvent<'_>, &[u8])> {
    let rest = &mut bytes;
    let link = u64::from_le_bytes(take_array(rest)?);
    let time_and_flags = u64::from_le_bytes(take_array(rest)?);
    let has = |flag: u16| (time_and_flags >> 48) as u16 & flag != 0;
    let mut agent = CachedText { slot: u16::from_le_bytes(take_array(rest)?).into(), new: None };
    let mut referer = CachedText { slot: u16::from_le_bytes(take_array(rest)?).into(), new: None };
    let country = take_array(rest)?;
    let (mut address, mut domain, mut code) = (None, 0, &[][..]);
    if has(HAS_ADDRESS) {
        address = Some(Ipv6Addr::from(take_array::<16>(rest)?).to_canonical());
    }
    let target = if has(HAS_TARGET) { u64::from_le_bytes(take_array(rest)?) } else { 0 };
    if has(HAS_AGENT) {
        agent.new = Some(varint::take_bytes(rest)?);
    }
    if has(HAS_REFERER) {
        referer.new = Some(varint::take_bytes(rest)?);
    }
    if has(HAS_CODE) {
        domain = u32::from_le_bytes(take_array(rest)?);
        code = varint::take_bytes(rest)?;
    }
    let (time, prefetch) = (time_and_flags & ((1 << 48) - 1), has(PREFETCH));
    let target = NonZeroU64::new(target);
    let event =
        ClickEvent { link, time, prefetch, country, address, target, agent, referer, domain, code };
    Some((event, bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn full_ring_drops_and_counts_and_the_text_tables_stay_in_step() {
        let needed = NeededFields { address: true, raw: true };
        let (mut producer, mut consumer) = ring(100_000, needed);
        let agent_of = |link: u64| format!("agent {}", link % 1500).repeat(link as usize % 5);
        let mut table = vec![Vec::new(); TEXT_SLOTS];
        let mut received = 0;
        for round in 0..5 {
            for link in round * 3000..(round + 1) * 3000 {
                producer.record(&Click {
                    link,
                    time: 1_800_000_000,
                    code: b"code",
                    address: Some([192, 0, 2, 1].into()),
                    user_agent: agent_of(link).as_bytes(),
                    ..Click::default()
                });
            }
            received += consumer.drain(&mut Vec::new(), |event| {
                if let Some(text) = event.agent.new {
                    table[event.agent.slot] = text.to_vec();
                }
                assert_eq!(table[event.agent.slot], agent_of(event.link).as_bytes());
                assert_eq!(event.address, Some([192, 0, 2, 1].into()));
                assert_eq!((event.time, event.code), (1_800_000_000, &b"code"[..]));
            });
        }
        let dropped = consumer.take_drops();
        assert!(dropped > 0 && received > 0);
        assert_eq!(received + dropped, 15_000);
    }

    #[test]
    fn largest_event_fits_the_buffer_made_at_the_start() {
        let needed = NeededFields { address: true, raw: true };
        let (mut producer, _consumer) = ring(4096, needed);
        let long = &[b'x'; 9000][..];
        let address = Some(Ipv6Addr::LOCALHOST.into());
        let click = Click { code: long, user_agent: long, referer: long, ..Click::default() };
        assert!(producer.try_record(&Click { address, target: Some(target_key(b"")), ..click }));
        assert_eq!(producer.event.len(), EVENT_MAX_BYTES);
        assert_eq!(producer.event.capacity(), EVENT_MAX_BYTES);
    }
}
