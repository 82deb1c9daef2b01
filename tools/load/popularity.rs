//! Picks the link that the next visitor follows.

use fastrand::Rng;

use crate::args::Traffic;
use crate::zipf::Zipf;

#[derive(Clone)]
pub enum Popularity {
    Uniform { links: u64 },
    Zipf(Zipf),
    Single,
}

impl Popularity {
    pub fn new(traffic: Traffic, links: u64, exponent: f64) -> Self {
        match traffic {
            Traffic::Uniform => Self::Uniform { links },
            Traffic::Zipf => Self::Zipf(Zipf::new(links, exponent)),
            Traffic::Single => Self::Single,
        }
    }

    pub fn pick(&self, rng: &mut Rng) -> u64 {
        match self {
            Self::Uniform { links } => rng.u64(..*links),
            Self::Zipf(zipf) => zipf.pick(rng),
            Self::Single => 0,
        }
    }
}
