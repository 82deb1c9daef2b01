//! The Zipf distribution over links. The benchmark harness compiles this file too.

use fastrand::Rng;

/// A prime above any number of links, so that multiplying by it permutes them.
const SCATTER: u128 = (1 << 61) - 1;

/// Draws rank k with a weight of k^-exponent, in constant time and memory, by rejection-inversion:
/// pick a point under the curve x^-exponent, and keep it if it lies in the part as large as k's weight.
#[derive(Clone)]
pub struct Zipf {
    links: u64,
    exponent: f64,
    area_start: f64,
    area_end: f64,
}

impl Zipf {
    pub fn new(links: u64, exponent: f64) -> Self {
        let mut zipf = Self { links, exponent, area_start: 0.0, area_end: 0.0 };
        zipf.area_start = zipf.area_to(1.5) - 1.0;
        zipf.area_end = zipf.area_to(links as f64 + 0.5);
        zipf
    }

    pub fn pick(&self, rng: &mut Rng) -> u64 {
        self.link_of(self.rank(rng))
    }

    /// Popular links are scattered, as neighbours on the server's disk would flatter its cache.
    pub fn link_of(&self, rank: u64) -> u64 {
        (u128::from(rank) * SCATTER % u128::from(self.links)) as u64
    }

    /// A rank, counted from zero.
    fn rank(&self, rng: &mut Rng) -> u64 {
        loop {
            let area = self.area_start + rng.f64() * (self.area_end - self.area_start);
            let rank = self.point_at(area).round().clamp(1.0, self.links as f64);
            if area >= self.area_to(rank + 0.5) - rank.powf(-self.exponent) {
                return rank as u64 - 1;
            }
        }
    }

    fn area_to(&self, x: f64) -> f64 {
        let power = 1.0 - self.exponent;
        if power == 0.0 { x.ln() } else { (power * x.ln()).exp_m1() / power }
    }

    fn point_at(&self, area: f64) -> f64 {
        let power = 1.0 - self.exponent;
        if power == 0.0 { area.exp() } else { ((power * area).ln_1p() / power).exp() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zipf_draws_each_link_as_often_as_its_weight_says() {
        const DRAWS: u32 = 100_000;
        for exponent in [0.5, 1.0, 2.0] {
            let (zipf, mut rng) = (Zipf::new(20, exponent), Rng::with_seed(1));
            let mut counts = [0_u32; 20];
            (0..DRAWS).for_each(|_| counts[zipf.pick(&mut rng) as usize] += 1);
            counts.sort_unstable_by(|a, b| b.cmp(a));
            let weights = (1..=20).map(|rank| f64::from(rank).powf(-exponent));
            let total: f64 = weights.clone().sum();
            for (count, weight) in counts.into_iter().zip(weights) {
                let expected = f64::from(DRAWS) * weight / total;
                assert!((f64::from(count) - expected).abs() < 5.0 * expected.sqrt(), "{counts:?}");
            }
        }
    }
}
