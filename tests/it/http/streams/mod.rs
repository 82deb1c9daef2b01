//! HTTP/2 and HTTP/3 in memory, under a virtual clock, with clients that send any frames.

mod downloads;
mod early;
mod floods;
mod net;
mod raw_h2;
mod raw_h3;
mod requests;

use net::Net;

use crate::support::multiplexed::Version;

/// Runs `test` with a connected client of each version.
fn in_each_version(test: impl Fn(&mut Net, usize) + Sync) {
    std::thread::scope(|scope| {
        for version in [Version::Http2, Version::Http3] {
            let (named, test) = (std::thread::Builder::new().name(format!("{version:?}")), &test);
            let run = move || {
                let mut net = Net::new(version);
                let client = net.connect([10, 0, 0, 1]);
                test(&mut net, client);
            };
            named.spawn_scoped(scope, run).unwrap();
        }
    });
}
