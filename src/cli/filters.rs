//! The flags that choose links, shared by `list`, `export` and `bulk`.

use super::link_flags::non_empty;
use crate::client::ApiRequest;
use crate::link::{KeyId, LinkState};
use crate::wire::{LinkFilter, Tags};

#[derive(Clone, clap::Args)]
pub struct FilterFlags {
    /// Only links with this text in their code, target or title
    #[arg(value_name = "TEXT")]
    text: Option<String>,
    /// The same as TEXT
    #[arg(short = 'q', long, value_name = "TEXT", conflicts_with = "text")]
    search: Option<String>,
    /// Only links with this tag; repeat it for those that have several
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// Only this owner's links
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// Only this domain's links
    #[arg(long, value_name = "HOST")]
    domain: Option<String>,
    /// Only links in the synced list of this name
    #[arg(long, value_name = "NAME")]
    sync: Option<String>,
    /// Only links in this state [default: all but the trashed]
    #[arg(long)]
    state: Option<LinkState>,
    /// Only links with a target on this host or below it
    #[arg(long, value_name = "HOST")]
    target_host: Option<String>,
    /// Only links that this key or person made
    #[arg(long, value_name = "ID")]
    key_id: Option<u32>,
    /// Only links made on or after this day (UTC) or RFC 3339 time
    #[arg(long, value_name = "WHEN")]
    created_from: Option<String>,
    /// Only links made on or before this day, or before this time
    #[arg(long, value_name = "WHEN")]
    created_to: Option<String>,
    /// Links in the trash too
    #[arg(long)]
    with_trash: bool,
    /// Let the text, tags and target host match an earlier version too
    #[arg(long)]
    with_history: bool,
}

impl FilterFlags {
    pub fn filter(&self) -> LinkFilter {
        let Self {
            text,
            search,
            tags,
            owner,
            domain,
            sync,
            state,
            target_host,
            key_id,
            created_from,
            created_to,
            with_trash,
            with_history,
        } = self.clone();
        let (q, tag) = (text.or(search), non_empty(tags).map(Tags::Several));
        let key_id = key_id.map(KeyId);
        LinkFilter {
            q,
            tag,
            owner,
            domain,
            sync,
            state,
            target_host,
            key_id,
            created_from,
            created_to,
            with_trash,
            with_history,
        }
    }

    pub fn apply<'a>(&self, request: ApiRequest<'a>) -> ApiRequest<'a> {
        self.filter()
            .parameters()
            .iter()
            .fold(request, |request, (name, value)| request.query(name, value))
    }
}
