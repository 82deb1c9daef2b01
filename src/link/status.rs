//! The status with which a link or a pattern answers.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum RedirectStatus {
    MovedPermanently = 301,
    #[default]
    Found = 302,
    SeeOther = 303,
    Temporary = 307,
    Permanent = 308,
    /// Not a redirect, but a page that says that the address is gone for good.
    Gone = 410,
}

impl RedirectStatus {
    /// The numbers, as a message lists them.
    pub const CHOICES: &str = "301, 302, 303, 307, 308 or 410";

    pub fn from_number(number: u16) -> Option<Self> {
        use RedirectStatus::*;
        [MovedPermanently, Found, SeeOther, Temporary, Permanent, Gone]
            .into_iter()
            .find(|status| status.number() == number)
    }

    /// As [`Self::from_number`], with a cause that is worded to follow a field's name.
    pub fn parse(number: u16) -> Result<Self, String> {
        Self::from_number(number).ok_or_else(|| format!("must be {}", Self::CHOICES))
    }

    pub fn number(self) -> u16 {
        self as u16
    }

    /// Whether a client repeats its method and body at the target.
    pub fn keeps_method(self) -> bool {
        matches!(self, Self::Temporary | Self::Permanent)
    }

    pub fn is_permanent(self) -> bool {
        matches!(self, Self::MovedPermanently | Self::Permanent)
    }
}
