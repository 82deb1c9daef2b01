//! The header of every data file: a magic number, a format version, some numbers and a checksum.

use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;

use super::OpenError;
use super::record::{u32_at, u64_at};

const VERSION_AT: usize = 8;
const NUMBERS_AT: usize = 16;

/// A kind of file, whose header has `N` numbers.
pub struct FileFormat<const N: usize> {
    pub magic: [u8; 8],
    /// The version to write, and the newest that is read.
    pub version: u32,
}

impl<const N: usize> FileFormat<N> {
    pub const BYTES: usize = NUMBERS_AT + 8 * N + 8;

    pub fn encode(&self, numbers: [u64; N]) -> Vec<u8> {
        let mut bytes = self.magic.to_vec();
        bytes.extend(u64::from(self.version).to_le_bytes());
        bytes.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        bytes
    }

    /// Returns the version and the numbers. A later version keeps only the first 12 bytes.
    pub fn decode(&self, bytes: &[u8], path: &Path) -> Result<(u32, [u64; N]), OpenError> {
        let damaged = |cause| OpenError::Damaged { path: path.into(), offset: 0, cause };
        if bytes.len() < NUMBERS_AT || !bytes.starts_with(&self.magic) {
            return Err(damaged("it does not start as a file of its kind does"));
        }
        let found = u32_at(bytes, VERSION_AT);
        if let Some(header) = bytes.get(..Self::BYTES) {
            let numbers = std::array::from_fn(|index| u64_at(header, NUMBERS_AT + 8 * index));
            for version in 1..=self.version {
                let expected = Self { version, ..*self }.encode(numbers);
                if header == expected {
                    return Ok((version, numbers));
                } else if header[NUMBERS_AT..] == expected[NUMBERS_AT..] {
                    // The checksum fits a known version, so the file is not from a newer program.
                    return Err(damaged("its format version is damaged"));
                }
            }
        }
        if found > self.version {
            return Err(OpenError::Newer { path: path.into(), found });
        }
        Err(damaged("its header fails its checksum"))
    }
}
