//! Makes an edit in a file of which git sees only a part.
//!
//! Git converts line endings, and a clean filter may drop text, such as a notebook's outputs. A
//! task edits what is left. The user's file gets that edit and keeps everything else.

use std::borrow::Cow;

use similar::{Algorithm, DiffOp, capture_diff_slices};

/// `on_disk` with the lines changed that differ from `old` to `new`. `None` if git does not see
/// those lines as they are on disk, or if it is unclear to which lines the hidden text belongs.
pub(super) fn carry(old: &[u8], new: Vec<u8>, on_disk: &[u8]) -> Option<Vec<u8>> {
    if old == on_disk {
        return Some(new);
    }
    if old != new && [old, &new, on_disk].iter().any(|text| text.contains(&0)) {
        return None;
    }
    let kept: Vec<_> = lines(on_disk).collect();
    let [old, new, seen] =
        [old, &new, on_disk].map(|text| lines(text).map(unix).collect::<Vec<_>>());

    // Where each line of `old` is on disk.
    let mut places = vec![None; old.len()];
    for step in capture_diff_slices(Algorithm::Myers, &old, &seen) {
        if let DiffOp::Equal { old_index, new_index, len } = step {
            (0..len).for_each(|line| places[old_index + line] = Some(new_index + line));
        }
    }
    let hides_text = |line: &usize| {
        let next = places.get(line + 1).copied().unwrap_or(Some(kept.len()));
        places[*line].is_none_or(|place| next.is_some_and(|next| next != place + 1))
    };
    let (mut carried, mut copied) = (Vec::new(), 0);
    for step in capture_diff_slices(Algorithm::Myers, &old, &new) {
        if matches!(step, DiffOp::Equal { .. }) {
            continue;
        }
        let (replaced, added) = (step.old_range(), &new[step.new_range()]);
        // A new cell starts like its neighbour, so the diff may take one's start for the other's.
        let reach = replaced.len().max(added.len());
        let above = (0..replaced.start).rev().take(reach).find(hides_text);
        let below = (replaced.end..old.len()).take(reach).find(hides_text);
        let ways =
            [above.map(|line| line..replaced.start), below.map(|line| replaced.end..line + 1)];
        let is_repeated = |way: &[Cow<'_, [u8]>]| {
            let edited = [added, &old[replaced.clone()]];
            edited.iter().any(|lines| lines.windows(way.len()).any(|part| part == way))
        };
        if ways.into_iter().flatten().any(|way| is_repeated(&old[way])) {
            return None;
        }

        let after_previous = || match replaced.start.checked_sub(1) {
            Some(previous) => places[previous].map(|place| place + 1),
            None => Some(0),
        };
        let place = places.get(replaced.start).copied().unwrap_or(Some(kept.len()));
        let start = place.or_else(after_previous)?;
        if !replaced.clone().zip(start..).all(|(line, place)| places[line] == Some(place)) {
            return None;
        }
        carried.extend(kept.get(copied..start)?.concat());
        copied = start + replaced.len();
        if !added.is_empty() && carried.last().is_some_and(|byte| *byte != b'\n') {
            return None;
        }
        let neighbours = kept[start..].iter().chain(kept[..start].iter().rev());
        let is_crlf = neighbours
            .into_iter()
            .find(|line| line.ends_with(b"\n"))
            .is_some_and(|line| line.ends_with(b"\r\n"));
        for line in added {
            match line.strip_suffix(b"\n") {
                Some(text) if is_crlf => carried.extend([text, b"\r\n"].concat()),
                _ => carried.extend_from_slice(line),
            }
        }
    }
    carried.extend(kept[copied..].concat());
    Some(carried)
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n')
}

fn unix(line: &[u8]) -> Cow<'_, [u8]> {
    line.strip_suffix(b"\r\n").map_or(line.into(), |text| [text, b"\n"].concat().into())
}
