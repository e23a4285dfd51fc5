//! Finds room for each name beside its marker, so that no text is overlapped or struck through.

/// Left, top, right and bottom, in pixels.
pub type Area = [i32; 4];

pub struct Placed {
    pub bounds: Area,
    pub labels: Vec<Area>,
    /// Markers and lines, which a label must not cover.
    pub others: Vec<Area>,
}

fn overlaps(a: &Area, others: &[Area]) -> bool {
    others.iter().any(|b| a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3])
}

/// Dots along the line from a marker to the near end of its label.
fn leader((x, y): (i32, i32), label: &Area) -> Vec<Area> {
    const DOTS: i32 = 40;
    let (to_x, to_y) = (if label[0] >= x { label[0] - 2 } else { label[2] + 2 }, (label[1] + label[3]) / 2);
    (0..=DOTS)
        .map(|dot| (x + (to_x - x) * dot / DOTS, y + (to_y - y) * dot / DOTS))
        .map(|(x, y)| [x - 1, y - 1, x + 1, y + 1])
        .collect()
}

impl Placed {
    /// Takes the free area of this width that is nearest to the marker.
    pub fn add(&mut self, (x, y): (i32, i32), width: i32) -> Area {
        let mut offsets: Vec<_> =
            (-40..=40).flat_map(|step: i32| [10, 25, 45, 80, 130].map(|away| (away, step * 8))).collect();
        offsets.sort_by_key(|&(away, down)| away * away + down * down);
        let areas = offsets.iter().flat_map(|&(away, down)| {
            [x + away, x - away - width].map(|left| [left, y + down - 8, left + width, y + down + 8])
        });
        let [left, top, right, bottom] = self.bounds;
        let free: Vec<_> = areas
            .filter(|area| {
                area[0] >= left
                    && area[1] >= top
                    && area[2] <= right
                    && area[3] <= bottom
                    && !overlaps(area, &self.labels)
            })
            .collect();
        let clear = |area: &&Area| !overlaps(area, &self.others);
        let reachable = |area: &&Area| !leader((x, y), area).iter().any(|dot| overlaps(dot, &self.labels));
        // In a crowd, a line through a label is better than one label on another.
        let chosen = free.iter().filter(clear).find(reachable).or(free.iter().find(clear)).or(free.first());
        let chosen = chosen.copied().unwrap_or([x + 10, y - 8, x + 10 + width, y + 8]);
        self.others.extend(leader((x, y), &chosen));
        *self.labels.push_mut(chosen)
    }
}
