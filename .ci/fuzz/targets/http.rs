//! Any bytes, split anywhere, get the same replies as when they arrive whole, and leave nothing
//! behind. The first three bytes choose the split.

#![no_main]

#[allow(dead_code, reason = "the tests use more of it")]
#[path = "../../../tests/it/http/rig.rs"]
mod rig;

/// Stands for a long run of letters, so that short inputs reach the size limits.
const RUN_MARK: u8 = 0xfe;
const RUN_BYTES: usize = 4090;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&[first, second, per_round], text)) = input.split_first_chunk() else { return };
    let pieces: Vec<_> = text.splitn(12, |&byte| byte == RUN_MARK).collect();
    let stream = pieces.join(&[b'a'; RUN_BYTES][..]);
    let least = 1 + stream.len() / 256;
    let lengths = [first, second].map(|length| least + usize::from(length));
    let split = rig::replies(&stream, &lengths, 1 + usize::from(per_round % 40));
    assert!(split == rig::replies(&stream, &[usize::MAX], 1), "the split changed the replies");
});
