//! Random bytes and numbers from the kernel, fit for secrets.

pub fn bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the kernel gives no random numbers");
    bytes
}

pub fn number() -> u64 {
    u64::from_le_bytes(bytes())
}
