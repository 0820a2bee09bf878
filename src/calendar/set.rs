use std::ops::RangeInclusive;

/// The values of one schedule field, each below 64.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Set(u64);

impl Set {
    pub(crate) const MINUTES: Self = Self::range(0, 59);
    pub(crate) const HOURS: Self = Self::range(0, 23);
    pub(crate) const DAYS: Self = Self::range(1, 31);
    pub(crate) const MONTHS: Self = Self::range(1, 12);
    /// Sunday is 0.
    pub(crate) const WEEKDAYS: Self = Self::range(0, 6);

    pub(crate) const fn range(first: i8, last: i8) -> Self {
        Self((u64::MAX >> (63 - last)) & (u64::MAX << first))
    }

    pub(crate) const fn one(value: i8) -> Self {
        Self(1 << value)
    }

    pub(crate) fn contains(self, value: i8) -> bool {
        self.0 >> value & 1 == 1
    }

    pub(crate) fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    pub(crate) fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// The least value that is `from` or more.
    pub(crate) fn first_from(self, from: i8) -> Option<i8> {
        let rest = self.0 >> from;
        (rest != 0).then(|| from + rest.trailing_zeros() as i8)
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = i8> + Clone {
        std::iter::successors(self.first_from(0), move |value| self.first_from(value + 1))
    }

    /// The values as runs of neighbours.
    pub(crate) fn runs(self) -> Vec<RangeInclusive<i8>> {
        let mut runs: Vec<RangeInclusive<i8>> = Vec::new();
        for value in self.iter() {
            match runs.last_mut() {
                Some(run) if run.end() + 1 == value => *run = *run.start()..=value,
                _ => runs.push(value..=value),
            }
        }
        runs
    }

    /// A list with ranges, as in `1-5,9`; `*` if it is all of `whole`.
    pub(crate) fn written(self, whole: Self, dash: &str, value: impl Fn(i8) -> String) -> String {
        if self == whole {
            return "*".into();
        }
        let run = |run: RangeInclusive<i8>| match run.into_inner() {
            (first, last) if first == last => value(first),
            (first, last) => format!("{}{dash}{}", value(first), value(last)),
        };
        self.runs().into_iter().map(run).collect::<Vec<_>>().join(",")
    }
}

impl FromIterator<i8> for Set {
    fn from_iter<I: IntoIterator<Item = i8>>(values: I) -> Self {
        values.into_iter().map(Self::one).fold(Self::default(), Self::union)
    }
}
