//! Reads links from files, ours and other products', and imports them into a server.
//!
//! ```text
//! ImportFile ─► TextFile ─► FormatReader ─► RawRow ─► Interpreter ─► FileItem ─► import
//! ```
//!
//! To read one more product, add its column names to `columns` and its habits to `dialect`, or a
//! reader to `formats`.
//! The server judges every row, so that an import obeys the same rules as the API.

mod columns;
mod dialect;
mod error;
mod facts;
mod file;
mod formats;
pub mod import;
mod interpret;
mod item;
mod limits;
mod options;
pub mod pull;
mod raw_row;
mod row_limit;
mod temp_copy;
mod text;
mod values;

pub use error::ReadError;
pub use file::ImportFile;
pub use item::{BadAddress, Corrected, FileItem, FilePattern, ItemHandler, Origin};
pub use options::{DateOrder, FileFormat, ReadOptions};
