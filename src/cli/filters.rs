//! The flags that choose links, shared by `list` and `export`.

use crate::client::ApiRequest;
use crate::link::LinkState;

#[derive(clap::Args)]
pub struct FilterFlags {
    /// Only links with this text in their code, target or title
    #[arg(value_name = "TEXT")]
    text: Option<String>,
    /// The same as TEXT
    #[arg(short = 'q', long, value_name = "TEXT", conflicts_with = "text")]
    search: Option<String>,
    /// Only links with this tag
    #[arg(long)]
    tag: Option<String>,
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
}

impl FilterFlags {
    pub fn apply<'a>(&self, request: ApiRequest<'a>) -> ApiRequest<'a> {
        request
            .query_if("q", self.text.as_ref().or(self.search.as_ref()))
            .query_if("tag", self.tag.as_ref())
            .query_if("owner", self.owner.as_ref())
            .query_if("domain", self.domain.as_ref())
            .query_if("sync", self.sync.as_ref())
            .query_if("state", self.state.map(LinkState::name))
    }
}
