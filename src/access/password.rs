//! Link passwords, as Argon2 hashes. Hashing takes tens of milliseconds: never call it on a worker.

use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use argon2::{Algorithm, Argon2, Params};

/// An imported hash sets the cost of every guess at it, so that cost has a bound.
const MEMORY_MAX_KIB: u32 = 256 * 1024;
const PASSES_MAX: u32 = 16;
/// A hash is costly if it takes over this many times the work of one of ours.
const COSTLY_FACTOR: u64 = 2;

pub fn hash(password: &str) -> Result<String, argon2::password_hash::Error> {
    Ok(Argon2::default().hash_password(password.as_bytes())?.to_string())
}

pub fn verify(password: &[u8], hash: &str) -> bool {
    PasswordHash::new(hash)
        .is_ok_and(|hash| Argon2::default().verify_password(password, &hash).is_ok())
}

/// Whether [`verify`] takes far longer with this hash than with one of ours.
pub fn is_costly(hash: &str) -> bool {
    let work = |params: &Params| u64::from(params.m_cost()) * u64::from(params.t_cost());
    let params = PasswordHash::new(hash).ok().and_then(|hash| Params::try_from(&hash).ok());
    params.is_some_and(|params| work(&params) > COSTLY_FACTOR * work(&Params::default()))
}

/// Whether [`verify`] can work with a hash that was made elsewhere.
pub fn check_hash(text: &str) -> Result<(), &'static str> {
    const NOT_ARGON2: &str = "must be an Argon2 hash in PHC form, such as $argon2id$v=19$…";
    let hash = PasswordHash::new(text).map_err(|_| NOT_ARGON2)?;
    let params = Params::try_from(&hash).map_err(|_| NOT_ARGON2)?;
    if hash.algorithm.as_str().parse::<Algorithm>().is_err() || hash.hash.is_none() {
        return Err(NOT_ARGON2);
    }
    if params.m_cost() > MEMORY_MAX_KIB || params.t_cost() > PASSES_MAX {
        return Err("costs more than 256 MiB or 16 passes");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_foreign_hash_must_be_argon2_and_affordable() {
        let phc = |head: &str| format!("${head}$c29tZXNhbHQ$AAAAAAAAAAAAAAAAAAAAAA");
        assert_eq!(check_hash(&phc("argon2id$v=19$m=65536,t=3,p=1")), Ok(()));
        assert!(check_hash(&phc("argon2id$v=19$m=4000000,t=3,p=1")).is_err());
        assert!(check_hash(&phc("scrypt$ln=16,r=8,p=1")).is_err());
        assert!(check_hash("hunter2").is_err());
        assert!(is_costly(&phc("argon2id$v=19$m=65536,t=3,p=1")));
        assert!(!is_costly(&phc("argon2id$v=19$m=19456,t=2,p=1")));
    }
}
