//! The JSON of `/api/v1/`, shared by the server, the client, import and export.
//!
//! Doc comments on these types are also their descriptions in the OpenAPI document.

mod abuse;
mod batch;
mod bulk;
mod catalog;
pub mod export;
mod filter;
mod history;
mod link;
pub mod piped;
mod reports;
pub mod shlink;
mod site;
pub mod spreadsheet;

pub use self::abuse::{ReportPage, ReportView};
pub use self::batch::{BatchOptions, BatchResult, BatchResults, ResultLink};
pub use self::bulk::{BulkInput, BulkRefusal, BulkResult};
pub use self::catalog::{
    ANONYMOUS_KEY_WARNING, DomainInput, DomainList, DomainView, KeyInput, KeyList, KeyView, Me,
    SessionList, SessionView,
};
pub use self::filter::{LinkFilter, LinkOrder, Tags};
pub use self::history::{ChangePage, ChangeView, History, Restore, VersionView};
pub use self::link::{LinkPage, LinkPatch, LinkView, NewLink, ShortUrl};
pub use self::reports::{MissList, MissView, TagPage, TagView};
pub use self::site::{ExplainedBy, Explanation, FileList, FileView, PatternList};

pub fn to_json(body: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(body).expect("these types have only text keys, and memory takes every write")
}
