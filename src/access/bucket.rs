//! Token buckets that all workers share, in a table of fixed size.
//!
//! A bucket is one atomic word, as in the generic cell rate algorithm. The word holds a tag for its
//! client, and the time at which the bucket will be full again. A full bucket needs no state, so its
//! word is free for any other client. When a set has no free word, the bucket that is nearest to full
//! is evicted. A client that is over its limit is thus the last to be evicted.

use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::sys::clock::Time;
use crate::sys::memory::Slots;
use crate::sys::random;

/// 16,384 sets of one cache line: 1 MiB for 131,072 clients at a time.
const SETS: usize = 1 << 14;
const WAYS: usize = 8;
/// Microseconds on the steady clock, which last for nearly nine years.
const TIME_MASK: u64 = (1 << 48) - 1;

/// A bucket that holds `tokens`, and refills from empty in `period`.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    period_micros: u64,
    token_micros: u64,
}

impl Rate {
    pub fn per_second(tokens: u64) -> Self {
        Self::new(tokens, 1_000_000)
    }

    pub fn per_minute(tokens: u64) -> Self {
        Self::new(tokens, 60_000_000)
    }

    fn new(tokens: u64, period_micros: u64) -> Self {
        // The period is rounded with the token, so that the bucket holds exactly `tokens`.
        let token_micros = period_micros / tokens.max(1);
        Self { period_micros: token_micros * tokens, token_micros }
    }

    /// Takes a token from a bucket that will be full at `full_at`, and returns when it will be full now.
    fn spend(self, full_at: u64, now: u64) -> Result<u64, Wait> {
        let later = full_at.max(now) + self.token_micros;
        match later.checked_sub(now + self.period_micros) {
            Some(micros) if micros > 0 => Err(Wait(Duration::from_micros(micros))),
            _ => Ok(later),
        }
    }
}

/// How long until a bucket has a token again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wait(Duration);

impl Wait {
    /// Returns whole seconds, rounded up, for `Retry-After`.
    pub fn secs(self) -> u64 {
        self.0.as_micros().div_ceil(1_000_000) as u64
    }
}

/// Identifies a bucket: by an address, by an ID, or by both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BucketKey([u64; 3]);

impl BucketKey {
    /// An IPv4 address, or the /64 around an IPv6 address, since one subscriber has all of that.
    pub fn address(address: IpAddr) -> Self {
        match address.to_canonical() {
            IpAddr::V4(v4) => Self([4, v4.to_bits().into(), 0]),
            IpAddr::V6(v6) => Self([6, (v6.to_bits() >> 64) as u64, 0]),
        }
    }

    /// A key's or a link's ID.
    pub fn id(id: u64) -> Self {
        Self([0, id, 0])
    }

    pub fn to_bytes(self) -> Vec<u8> {
        self.0.map(u64::to_le_bytes).concat()
    }

    /// Returns the key of this client's bucket for one link, or for one kind of request.
    pub fn at_link(self, link: u64) -> Self {
        Self([self.0[0], self.0[1], link])
    }
}

struct BucketSet<'a>(&'a [AtomicU64; WAYS]);

impl BucketSet<'_> {
    /// Returns the word with this tag, or else the word to evict for it, and its value.
    fn find(&self, tag: u64) -> (&AtomicU64, u64) {
        let mut fullest = (&self.0[0], u64::MAX);
        for way in self.0 {
            let word = way.load(Relaxed);
            if word & !TIME_MASK == tag {
                return (way, word);
            }
            if word & TIME_MASK < fullest.1 & TIME_MASK {
                fullest = (way, word);
            }
        }
        fullest
    }
}

pub struct Buckets {
    /// Mapped, so that a limit that is off takes no memory.
    words: Slots,
    /// Secret, so that no one can choose addresses that share a set.
    seed: u64,
}

impl Default for Buckets {
    fn default() -> Self {
        Self { words: Slots::new(SETS * WAYS), seed: random::number() }
    }
}

impl Buckets {
    /// Takes one token.
    pub fn take(&self, client: BucketKey, rate: Rate, now: Time) -> Result<(), Wait> {
        let (set, tag) = self.set_and_tag(client);
        loop {
            let (way, word) = set.find(tag);
            let later = rate.spend(full_at(word, tag), micros(now))?;
            if way.compare_exchange(word, tag | (later & TIME_MASK), Relaxed, Relaxed).is_ok() {
                return Ok(());
            }
        }
    }

    /// Whether there is a token, without taking it or writing anything.
    pub fn peek(&self, client: BucketKey, rate: Rate, now: Time) -> Result<(), Wait> {
        let (set, tag) = self.set_and_tag(client);
        rate.spend(full_at(set.find(tag).1, tag), micros(now)).map(drop)
    }

    /// Returns a token that was taken for something that turned out to be free.
    pub fn give_back(&self, client: BucketKey, rate: Rate) {
        let (set, tag) = self.set_and_tag(client);
        let earlier = |word| full_at(word, tag).checked_sub(rate.token_micros).map(|at| tag | at);
        // A bucket that was evicted meanwhile is full already.
        let _ = set.find(tag).0.try_update(Relaxed, Relaxed, earlier);
    }

    fn set_and_tag(&self, client: BucketKey) -> (BucketSet<'_>, u64) {
        let hash = xxh3_64_with_seed(bytemuck::bytes_of(&client.0), self.seed);
        (BucketSet(&self.words.words().as_chunks().0[hash as usize % SETS]), hash & !TIME_MASK)
    }
}

fn micros(now: Time) -> u64 {
    now.steady_millis * 1000
}

fn full_at(word: u64, tag: u64) -> u64 {
    if word & !TIME_MASK == tag { word & TIME_MASK } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(secs: u64) -> Time {
        Time { unix_millis: 0, steady_millis: secs * 1000 }
    }

    fn granted(buckets: &Buckets, client: BucketKey, rate: Rate, now: Time, tries: usize) -> usize {
        (0..tries).filter(|_| buckets.take(client, rate, now).is_ok()).count()
    }

    #[test]
    fn a_bucket_holds_its_rate_and_refills_evenly() {
        let (buckets, client, rate) = (Buckets::default(), BucketKey::id(1), Rate::per_minute(30));
        let now = at(0);
        assert_eq!(granted(&buckets, client, rate, now, 100), 30);
        assert_eq!(buckets.peek(client, rate, now).map_err(Wait::secs), Err(2));
        assert_eq!(granted(&buckets, client, rate, at(10), 100), 5);
        assert_eq!(granted(&buckets, client, rate, at(999), 100), 30);
    }

    #[test]
    fn a_token_that_is_given_back_can_be_taken_again() {
        let (buckets, client, rate) = (Buckets::default(), BucketKey::id(1), Rate::per_minute(7));
        let now = at(0);
        assert_eq!(granted(&buckets, client, rate, now, 10), 7);
        buckets.give_back(client, rate);
        assert_eq!(granted(&buckets, client, rate, now, 10), 1);
    }

    #[test]
    fn threads_share_one_bucket() {
        let (buckets, now) = (Buckets::default(), at(0));
        let take = || granted(&buckets, BucketKey::id(7), Rate::per_second(5000), now, 4000);
        let total: usize = std::thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(take)).into_iter().map(|t| t.join().unwrap()).sum()
        });
        assert_eq!(total, 5000);
    }

    #[test]
    fn an_ipv6_network_is_one_client() {
        let (buckets, rate, now) = (Buckets::default(), Rate::per_minute(1), at(0));
        let take = |text: &str| buckets.take(BucketKey::address(text.parse().unwrap()), rate, now);
        assert!(take("2001:db8:0:1::1").is_ok() && take("2001:db8:0:1::2").is_err());
        assert!(take("2001:db8:0:2::1").is_ok());
        assert!(take("192.0.2.1").is_ok() && take("::ffff:192.0.2.1").is_err());
    }

    #[test]
    fn a_flood_of_new_clients_frees_no_one_who_is_over_the_limit() {
        let (buckets, rate, now) = (Buckets::default(), Rate::per_minute(30), at(0));
        granted(&buckets, BucketKey::id(0), rate, now, 30);
        let refused =
            (1..300_000).filter(|&id| buckets.take(BucketKey::id(id), rate, now).is_err());
        assert!(refused.count() <= 2);
        assert!(buckets.peek(BucketKey::id(0), rate, now).is_err());
    }
}
