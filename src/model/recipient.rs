/// Reads an age recipient: post-quantum (`age1pq1...`) or classic (`age1...`).
pub fn recipient(text: &str) -> Option<Box<dyn age::Recipient>> {
    if let Ok(post_quantum) = text.parse::<age::pq::Recipient>() {
        return Some(Box::new(post_quantum));
    }
    #[expect(deprecated, reason = "classic keys are the ones that most admins have, and all that older age can read")]
    let classic = text.parse::<age::x25519::Recipient>().ok()?;
    Some(Box::new(classic))
}
