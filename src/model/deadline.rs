//! The end of a maintenance window.

use std::time::Duration;

use jiff::{SignedDuration, Span, Timestamp, ZonedDateTime, civil, fmt::temporal::DateTimeParser, tz::TimeZone};

use super::clock::{self, Stopwatch};

/// A time of day that passed more recently than this is taken for today's, and so for a window that is over.
const JUST_PAST: SignedDuration = SignedDuration::from_hours(6);

#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    since: Stopwatch,
    length: Duration,
}

impl Deadline {
    pub fn after(length: Duration) -> Self {
        Self { since: Stopwatch::start(), length }
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        time_until(text.trim(), &ZonedDateTime::now()).map(Self::after)
    }

    pub fn left(&self) -> Duration {
        self.length.saturating_sub(self.since.elapsed())
    }

    pub fn earlier_by(self, time: Duration) -> Self {
        Self { length: self.length.saturating_sub(time), ..self }
    }
}

const FORMS: &str = "write it like 05:30, \"tomorrow 05:30 UTC\", 3h, \"2027-01-09 05:30\" or 2027-01-09T05:30:00Z";

/// A time that names no zone is in that of `now`.
fn time_until(text: &str, now: &ZonedDateTime) -> Result<Duration, String> {
    if humantime::parse_duration(&text.to_lowercase()).is_ok() {
        return clock::parse(text);
    }
    let end = match text.parse::<Timestamp>() {
        Ok(instant) => instant,
        Err(_) => {
            let (text, zone) = split_zone(text)?;
            moment(&text.to_lowercase(), &zone.map_or(now.clone(), |zone| now.with_time_zone(zone)))?
        }
    };
    let length = end.duration_since(now.timestamp());
    if !length.is_positive() {
        let ago = clock::show(length.unsigned_abs());
        return Err(format!("that window ended {ago} ago; for a later one, give its date too"));
    }
    Ok(length.unsigned_abs())
}

/// The zone is `UTC`, `Z`, an offset, or a name such as `Europe/Berlin`.
fn split_zone(text: &str) -> Result<(&str, Option<TimeZone>), String> {
    let after_time = text.find(':').unwrap_or(0);
    let starts_zone = |(index, letter): &(usize, char)| *index > after_time && " +-Zz".contains(*letter);
    for (index, _) in text.char_indices().filter(starts_zone) {
        let (time, name) = text.split_at(index);
        let name = name.trim();
        if ["utc", "gmt", "z"].contains(&name.to_lowercase().as_str()) {
            return Ok((time, Some(TimeZone::UTC)));
        } else if name.starts_with(['+', '-']) || name.contains('/') {
            let zone = DateTimeParser::new().parse_time_zone(name);
            return Ok((time, Some(zone.map_err(|_| format!("{name} is not a time zone"))?)));
        } else if name.len() > 2 && name.chars().all(|letter| letter.is_ascii_uppercase()) {
            return Err(format!(
                "an abbreviation like {name} can mean several zones; write UTC, +01:00 or Europe/Berlin"
            ));
        }
    }
    Ok((text, None))
}

/// `text` is a time of day, after a date, `today`, `tomorrow` or nothing.
fn moment(text: &str, now: &ZonedDateTime) -> Result<Timestamp, String> {
    let on = |date: civil::Date, days: i64, since_midnight: SignedDuration| {
        let day = date.checked_add(Span::new().days(days)).ok()?;
        let time = day.to_datetime(civil::Time::midnight()).checked_add(since_midnight).ok()?;
        Some(time.to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp())
    };
    let next = |time: SignedDuration| {
        let mut ends = (-1..=1).filter_map(|days| on(now.date(), days, time));
        ends.find(|end| now.timestamp().duration_since(*end) < JUST_PAST)
    };
    let end = if let Some(time) = time_of_day(text) {
        // `5:30` may be the afternoon's. If that comes sooner, a guess could keep the window open all night.
        let may_be_afternoon = text.find(':') == Some(1) && !text.starts_with('0') && !text.ends_with('m');
        let coming = |time| next(time).filter(|end| *end > now.timestamp());
        let afternoon = coming(time + SignedDuration::from_hours(12)).filter(|_| may_be_afternoon);
        if afternoon.is_some_and(|afternoon| coming(time).is_none_or(|morning| afternoon < morning)) {
            return Err(format!("{text} may be in the morning or the afternoon; write 0{text} or {text}pm"));
        }
        next(time)
    } else {
        let (day, time) = text.split_once(' ').or(text.split_once('t')).ok_or(FORMS)?;
        let time = time_of_day(time).ok_or(FORMS)?;
        match day {
            "today" => on(now.date(), 0, time),
            "tomorrow" => on(now.date(), 1, time),
            date => on(date.parse().map_err(|_| FORMS)?, 0, time),
        }
    };
    end.ok_or(FORMS.into())
}

/// As the time since midnight, so that the day's end is one too.
fn time_of_day(text: &str) -> Option<SignedDuration> {
    let text = text.replace(' ', "");
    if text == "24:00" {
        return Some(SignedDuration::from_hours(24));
    }
    let forms = ["%H:%M", "%H:%M:%S%.f", "%I:%M%p", "%I%p"];
    let time = forms.into_iter().find_map(|form| civil::Time::strptime(form, &text).ok())?;
    Some(time.duration_since(civil::Time::midnight()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn until(text: &str, now: &str) -> Result<String, String> {
        let zone = jiff::tz::TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        time_until(text, &now.parse::<civil::DateTime>().unwrap().to_zoned_datetime(zone).unwrap()).map(clock::show)
    }

    #[test]
    fn times_are_taken_as_people_type_them() {
        let dated = ["2027-01-09 05:30", "2027-01-09T04:30:00Z", "2027-01-09 05:30:00+01:00", "2027-01-09t04:30z"];
        for text in ["05:30", "5:30", "5:30am", "5:30 AM", "05:30:00", "7h30m", "7h 30min"].into_iter().chain(dated) {
            assert_eq!(until(text, "2027-01-08 22:00").as_deref(), Ok("7h30m"), "{text}");
        }
        assert_eq!(until("5am", "2027-01-09 01:00").as_deref(), Ok("4h"));
        assert_eq!(until("05:30", "2027-03-27 22:00").as_deref(), Ok("6h30m"), "the clocks go forward");
    }

    #[test]
    fn a_time_may_name_its_zone_or_its_day() {
        let forms = [
            "04:30 UTC",
            "04:30Z",
            "4:30 utc",
            "06:30+02:00",
            "23:30 -05:00",
            "tomorrow 05:30",
            "Tomorrow 4:30 UTC",
            "2027-01-09 5:30",
            "2027-01-09T05:30",
            "2027-01-09 04:30 UTC",
            "7H30M",
            "450M",
        ];
        for text in forms {
            assert_eq!(until(text, "2027-01-08 22:00").as_deref(), Ok("7h30m"), "{text}");
        }
        for text in ["24:00", "today 24:00", "2027-01-08 24:00", "00:00", "0:00"] {
            assert_eq!(until(text, "2027-01-08 22:00").as_deref(), Ok("2h"), "{text}");
        }
        assert!(until("05:30 CET", "2027-01-08 22:00").unwrap_err().contains("several zones"));
    }

    #[test]
    fn an_hour_that_may_be_this_afternoons_is_refused() {
        for text in ["5:30", "7:00"] {
            assert!(until(text, "2027-01-08 12:49").unwrap_err().contains("morning or the afternoon"), "{text}");
        }
        assert_eq!(until("05:30", "2027-01-08 12:30").as_deref(), Ok("17h"));
        assert_eq!(until("5:30pm", "2027-01-08 12:30").as_deref(), Ok("5h"));
    }

    #[test]
    fn a_window_that_has_just_ended_is_not_taken_for_tomorrows() {
        for (text, now) in [("05:30", "05:45"), ("23:55", "00:10"), ("2027-01-09T05:30:00+01:00", "05:45")] {
            assert!(until(text, &format!("2027-01-09 {now}")).unwrap_err().contains("ended 15m ago"), "{text}");
        }
    }

    #[test]
    fn what_is_no_time_is_refused() {
        for text in ["", "5", "0530", "25:00", "2027-01-09", "tonight", "0s", "-3h", "5:30 CET"] {
            assert!(until(text, "2027-01-08 22:00").is_err(), "{text}");
        }
    }
}
