//! Draws one chart as SVG. A strategy keeps its colour, its marker and its name in every chart.

use plotters::coord::Shift;
use plotters::element::DashedPathElement;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use rowgauge_io::error::{Error, Result};

use super::axis::Axis;
use super::labels::Placed;

const WIDTH: i32 = 520;
const PLOT_HEIGHT: i32 = 320;
const FONT: f64 = 16.0;
/// Wider than the average letter at that size, so that an estimate errs on the side of room.
const LETTER: i32 = 7;
const LINE: i32 = 18;
const LONGEST_NAME: usize = 30;

const PAPER: RGBColor = RGBColor(0xff, 0xff, 0xff);
const INK: RGBColor = RGBColor(0x24, 0x29, 0x2f);
const GRID: RGBColor = RGBColor(0xe1, 0xe4, 0xe8);
/// Those three again, for a dark page. It also marks a saved chart as ours, so it must not change.
pub const DARK: &str = "<style>@media (prefers-color-scheme: dark) { svg [fill='#FFFFFF'] { fill: #14181d } \
    svg [fill='#24292F'] { fill: #dfe5ec } svg [stroke='#24292F'] { stroke: #dfe5ec } svg [stroke='#E1E4E8'] { stroke: #2c333b } }</style>";

/// Each stands out from both a white and a dark page.
const COLOURS: [u32; 12] = [
    0xd95f02, 0x2b7bd6, 0x1b9e77, 0xc2479b, 0xa88400, 0x8467d7, 0x0fa3b8, 0xe03b4b, 0x66a61e, 0x9c6b45, 0x7c8794,
    0xe07ab0,
];
/// The corners of each marker, around its centre.
const MARKERS: [&[(i32, i32)]; 7] = [
    &[(-4, -2), (-2, -4), (2, -4), (4, -2), (4, 2), (2, 4), (-2, 4), (-4, 2)],
    &[(-4, -4), (4, -4), (4, 4), (-4, 4)],
    &[(0, -6), (5, 4), (-5, 4)],
    &[(0, -6), (5, 0), (0, 6), (-5, 0)],
    &[(0, 6), (5, -4), (-5, -4)],
    &[(-2, -5), (2, -5), (2, -2), (5, -2), (5, 2), (2, 2), (2, 5), (-2, 5), (-2, 2), (-5, 2), (-5, -2), (-2, -2)],
    &[(-4, -5), (6, 0), (-4, 5)],
];

type Point = (f64, f64);
type Pixel = (i32, i32);
type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

#[derive(Default)]
pub struct Series {
    /// The strategy's place in the results, which fixes its colour and marker.
    pub index: usize,
    pub name: String,
    /// Joined by a solid line.
    pub line: Vec<Point>,
    pub marks: Vec<Point>,
    /// Joined by a dashed line, which ends in a hollow marker.
    pub forecast: Vec<Point>,
    /// The outline of a shaded range.
    pub band: Vec<Point>,
    /// Where a trial failed.
    pub crosses: Vec<Point>,
    /// Where a history changes its level. Each gets a dashed upright line.
    pub steps: Vec<Point>,
}

pub struct Chart {
    pub title: String,
    pub x: (Axis, String),
    pub y: Axis,
    pub series: Vec<Series>,
    /// A level to draw across the chart, and its label.
    pub limit: Option<(f64, String)>,
    /// Whether names stand beside the markers, and not in a legend.
    pub labelled: bool,
}

pub fn colour(index: usize) -> RGBColor {
    let [_, red, green, blue] = COLOURS[index % COLOURS.len()].to_be_bytes();
    RGBColor(red, green, blue)
}

pub fn marker_corners(index: usize) -> &'static [Pixel] {
    MARKERS[index % MARKERS.len()]
}

fn short(name: &str) -> String {
    let chars: Vec<char> = name.chars().map(|c| if c.is_control() { ' ' } else { c }).collect();
    match chars.len().checked_sub(LONGEST_NAME + 1) {
        None => chars.iter().collect(),
        Some(_) => chars[..LONGEST_NAME - 11].iter().chain(&['…']).chain(&chars[chars.len() - 10..]).collect(),
    }
}

fn text_width(text: &str) -> i32 {
    console::measure_text_width(text) as i32 * LETTER
}

fn write(canvas: &Canvas, text: &str, at: Pixel, anchor: HPos) -> Drawn {
    canvas.draw(&Text::new(text, at, ("sans-serif", FONT).into_font().color(&INK).pos(Pos::new(anchor, VPos::Center))))
}

fn mark(canvas: &Canvas, index: usize, (x, y): Pixel, hollow: bool) -> Drawn {
    let corners: Vec<_> = marker_corners(index).iter().map(|(dx, dy)| (x + dx, y + dy)).collect();
    canvas.draw(&Polygon::new(corners.clone(), if hollow { PAPER } else { colour(index) }.filled()))?;
    let outline: Vec<_> = corners.iter().chain(&corners[..2]).copied().collect();
    if hollow { canvas.draw(&PathElement::new(outline, colour(index).stroke_width(2))) } else { Ok(()) }
}

impl Chart {
    pub fn svg(&self) -> Result<String> {
        let longest = self.series.iter().map(|series| text_width(&short(&series.name))).max().unwrap_or(0);
        let columns = ((WIDTH - 16) / (longest + 34)).max(1);
        let legend_lines = if self.labelled { 0 } else { self.series.len().div_ceil(columns as usize) as i32 };
        let height = PLOT_HEIGHT + legend_lines * LINE + 8;
        let mut svg = String::new();
        {
            let canvas = SVGBackend::with_string(&mut svg, (WIDTH as u32, height as u32)).into_drawing_area();
            self.draw(&canvas, columns)
                .and_then(|()| canvas.present())
                .map_err(|error| Error::unavailable(format!("cannot draw a chart: {error}")))?;
        }
        Ok(svg.replacen("</svg>", &format!("{DARK}</svg>"), 1))
    }

    fn draw(&self, canvas: &Canvas, legend_columns: i32) -> Drawn {
        canvas.fill(&PAPER)?;
        let scale = |axis: &Axis| if axis.is_logarithmic() { " (log scale)" } else { "" };
        write(canvas, &format!("{}{}", self.title, scale(&self.y)), (8, 14), HPos::Left)?;
        write(canvas, &format!("{}{}", self.x.1, scale(&self.x.0)), (WIDTH / 2 + 24, PLOT_HEIGHT - 12), HPos::Center)?;
        let (plot, _) = canvas.split_vertically(PLOT_HEIGHT);
        let mut builder = ChartBuilder::on(&plot);
        builder.margin_top(32).margin_right(24).x_label_area_size(46).y_label_area_size(72);
        let mut chart = builder.build_cartesian_2d(self.x.0.clone(), self.y.clone())?;
        let font = ("sans-serif", FONT).into_font().color(&INK);
        chart.configure_mesh().bold_line_style(GRID).axis_style(GRID).label_style(font).draw()?;
        let pixels =
            |points: &[Point]| -> Vec<Pixel> { points.iter().map(|point| chart.backend_coord(point)).collect() };
        let (across, down) = chart.plotting_area().get_pixel_range();

        let (mut labels, mut others) = (Vec::new(), Vec::new());
        for series in self.series.iter().filter(|series| !series.band.is_empty()) {
            canvas.draw(&Polygon::new(pixels(&series.band), colour(series.index).mix(0.16).filled()))?;
        }
        if let Some((level, label)) = &self.limit {
            let y = chart.backend_coord(&(1.0, *level)).1;
            canvas.draw(&DashedPathElement::new([(across.start, y), (across.end, y)], 2, 3, INK.stroke_width(1)))?;
            write(canvas, label, (across.start + 6, y - 9), HPos::Left)?;
            labels.push([across.start, y - LINE, across.start + 6 + text_width(label), y]);
            others.push([across.start, y - 1, across.end, y + 1]);
        }
        for series in &self.series {
            let (stroke, forecast) = (colour(series.index).stroke_width(2), pixels(&series.forecast));
            for (x, _) in pixels(&series.steps) {
                canvas.draw(&DashedPathElement::new(
                    [(x, down.start), (x, down.end)],
                    4,
                    3,
                    colour(0).stroke_width(2),
                ))?;
            }
            canvas.draw(&PathElement::new(pixels(&series.line), stroke))?;
            if forecast.len() > 1 {
                canvas.draw(&DashedPathElement::new(forecast.clone(), 6, 4, stroke))?;
            }
            pixels(&series.marks).into_iter().try_for_each(|at| mark(canvas, series.index, at, false))?;
            forecast.last().map_or(Ok(()), |&at| mark(canvas, series.index, at, true))?;
            pixels(&series.crosses)
                .into_iter()
                .try_for_each(|at| canvas.draw(&Cross::new(at, 6, colour(series.index).stroke_width(3))))?;
        }
        if !self.labelled {
            return self.series.iter().zip(0..).try_for_each(|(series, place)| {
                let (x, y) = (
                    16 + place % legend_columns * ((WIDTH - 16) / legend_columns),
                    PLOT_HEIGHT + 10 + place / legend_columns * LINE,
                );
                mark(canvas, series.index, (x, y), false)?;
                write(canvas, &short(&series.name), (x + 12, y), HPos::Left)
            });
        }
        let mut anchors: Vec<_> = self
            .series
            .iter()
            .flat_map(|series| pixels(&series.marks).into_iter().map(move |at| (series, at)))
            .collect();
        // From the right, so that each label can reach over the ones before it.
        anchors.sort_by_key(|&(_, (x, y))| (-x, y));
        let markers: Vec<_> = anchors.iter().map(|&(_, (x, y))| [x - 7, y - 7, x + 7, y + 7]).collect();
        let mut placed = Placed {
            bounds: [across.start, down.start - 6, WIDTH, down.end],
            labels,
            others: [others, markers].concat(),
        };
        for (series, (x, y)) in anchors {
            let name = short(&series.name);
            let [left, top, right, _] = placed.add((x, y), text_width(&name));
            let middle = top + LINE / 2 - 1;
            let (near, anchor) = if left >= x { (left, HPos::Left) } else { (right, HPos::Right) };
            if (middle - y).abs() > 4 || (near - x).abs() > 12 {
                canvas.draw(&PathElement::new(
                    [(x, y), (near + if left >= x { -2 } else { 2 }, middle)],
                    colour(series.index),
                ))?;
            }
            write(canvas, &name, (near, middle), anchor)?;
        }
        Ok(())
    }
}
