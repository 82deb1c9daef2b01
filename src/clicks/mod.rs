//! clicks
