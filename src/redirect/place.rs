//! Tells the paths of links from the server's own.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place<'a> {
    /// What follows the first slash.
    Link(&'a str),
    /// What follows `/urls/`.
    UrlsLink(&'a str),
    Root,
    Robots,
    /// The API, the console and the like.
    Service,
}

impl<'a> Place<'a> {
    #[inline]
    pub fn of(path: &'a str) -> Self {
        let Some(rest) = path.strip_prefix('/') else { return Self::Service };
        match rest {
            "" => Self::Root,
            "robots.txt" => Self::Robots,
            "urls" | "api/shorten" | "api/info" => Self::Service,
            _ if rest.starts_with("-/")
                || rest.starts_with("api/v1/")
                || rest.starts_with(".well-known/acme-challenge/") =>
            {
                Self::Service
            }
            _ => rest.strip_prefix("urls/").map_or(Self::Link(rest), Self::UrlsLink),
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
            assert_eq!(
                Place::of(&path) == Place::Link(alias),
                Code::parse(alias).is_ok(),
                "{alias}"
            );
        }
    }
}
