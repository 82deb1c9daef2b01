//! Tells the paths of links from the server's own.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathKind<'a> {
    Link(LinkPath<'a>),
    /// A path at which a domain may have a file. Without one, it is a link's.
    File(LinkPath<'a>),
    Root,
    Robots,
    /// The API, the console and the health checks.
    Api,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkPath<'a> {
    /// The code and whatever follows it, as sent, without a first slash.
    pub path: &'a str,
    /// Whether `/urls/` came before it.
    pub is_under_urls: bool,
}

impl LinkPath<'_> {
    /// The path `/`, which only a link with `match_query` can have.
    pub const ROOT: Self = Self { path: "", is_under_urls: false };
}

impl<'a> PathKind<'a> {
    #[inline(always)]
    pub fn of(path: &'a str) -> Self {
        let Some(rest) = path.strip_prefix('/') else { return Self::Api };
        match rest {
            "" => Self::Root,
            "robots.txt" => Self::Robots,
            "urls" | "api/shorten" | "api/info" => Self::Api,
            _ if rest.starts_with("-/")
                || rest.starts_with("api/v1/")
                || rest.starts_with(".well-known/acme-challenge/") =>
            {
                Self::Api
            }
            _ if rest == "favicon.ico" || rest.starts_with(".well-known/") => {
                Self::File(LinkPath { path: rest, is_under_urls: false })
            }
            _ => Self::Link(match rest.strip_prefix("urls/") {
                Some(path) => LinkPath { path, is_under_urls: true },
                None => LinkPath { path: rest, is_under_urls: false },
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::link::Code;

    #[test]
    fn exactly_the_paths_that_an_alias_may_have_are_links() {
        let own = "-/x api/v1/ api/v1/links api/shorten api/info urls urls/x robots.txt .well-known/acme-challenge/x";
        let near = "- api api/v1 api/info/x urls2 robots.txt/ .well-known/security.txt favicon.ico";
        for alias in own.split(' ').chain(near.split(' ')) {
            let path = format!("/{alias}");
            let as_link = LinkPath { path: alias, is_under_urls: false };
            assert_eq!(
                [PathKind::Link(as_link), PathKind::File(as_link)].contains(&PathKind::of(&path)),
                Code::parse(alias).is_ok(),
                "{alias}"
            );
        }
    }
}
