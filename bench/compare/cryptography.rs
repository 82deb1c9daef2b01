//! Times the public-key work that no server can leave out of a handshake.

use std::hint::black_box;
use std::thread;

use anyhow::{Context, Result};
use rustix::time::{ClockId, clock_gettime};
use rustls::SignatureScheme;
use rustls::crypto::SupportedKxGroup;
use rustls::crypto::aws_lc_rs::sign::any_ecdsa_type;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

use crate::bench::{Bench, Cores};
use crate::peers::Certificate;

const REPEATS: u64 = 2000;
/// The length of what a TLS 1.3 server signs, with SHA-256.
const SIGNED_BYTES: usize = 130;

/// Returns the CPU seconds, on the server's core, of the server's half of one key exchange and, if
/// a certificate is given, of one signature. They run in aws-lc-rs, in a loop with warm caches.
pub fn cpu_seconds(
    bench: &Bench,
    group: &dyn SupportedKxGroup,
    certificate: Option<&Certificate>,
) -> Result<f64> {
    let signer = |certificate: &Certificate| {
        let key = any_ecdsa_type(&PrivateKeyDer::from_pem_file(&certificate.key)?)?;
        key.choose_scheme(&[SignatureScheme::ECDSA_NISTP256_SHA256]).context("not a P-256 key")
    };
    let (signer, repeats) = (certificate.map(signer).transpose()?, bench.size(REPEATS));
    let measure = || {
        bench.pin_this_thread(Cores::Server)?;
        // This also seeds the thread's random numbers, which must not be timed.
        let client = group.start()?;
        let start = thread_cpu_seconds();
        for _ in 0..repeats {
            black_box(group.start_and_complete(client.pub_key())?);
            black_box(signer.as_ref().map(|signer| signer.sign(&[0; SIGNED_BYTES])).transpose()?);
        }
        Ok((thread_cpu_seconds() - start) / repeats as f64)
    };
    thread::scope(|scope| scope.spawn(measure).join().expect("the measurement does not panic"))
}

fn thread_cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}
