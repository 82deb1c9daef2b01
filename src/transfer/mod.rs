//! Links as files: reading the exports of other products, and writing our own.
//!
//! ```text
//! file ─► text ─► a format's adapter ─► record (cells by meaning) ─► row ─► Sink
//! ```
//!
//! To read one more product, add its column names to `columns`, or an adapter to `formats`.
//! Rows are judged by the server, so that an import obeys the same rules as the API.

mod columns;
mod error;
mod formats;
pub mod import;
mod interpret;
mod options;
mod record;
mod row;
mod source;
mod text;
mod values;

pub use error::ReadError;
pub use options::{DateOrder, FileFormat, ReadOptions};
pub use row::{FileItem, ItemHandler, Row};
pub use source::ImportFile;
