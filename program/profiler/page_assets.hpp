// The fixed parts of the profiler's page.
#pragma once

#include <string_view>

namespace tilegrad::detail {

inline constexpr std::string_view page_style = R"css(
body { font: 14px/1.45 system-ui, sans-serif; color: #1d2733; background: #fff; max-width: 980px; margin: 24px auto; padding: 0 16px; }
h1 { font-size: 22px; margin-bottom: 4px; }
h2 { font-size: 16px; margin: 26px 0 4px; }
p { margin: 4px 0 8px; }
.hint { color: #5b6775; }
svg { display: block; width: 100%; }
svg text { font-size: 11px; fill: #5b6775; }
#tiles rect { fill: #e9ecef; }
.key { display: inline-block; width: 12px; height: 12px; margin: 0 4px 0 14px; vertical-align: -1px; background: currentColor; }
.key:first-child { margin-left: 0; }
.ramp { width: 120px; margin-left: 4px; background: linear-gradient(to right, hsl(208, 70%, 82%), hsl(208, 70%, 22%)); }
.unused { color: #e9ecef; }
.forward { color: #2b7bba; }
.backward { color: #e08a1e; }
.other { color: #5aa469; }
#memory rect { fill: currentColor; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: 3px 10px; text-align: right; white-space: nowrap; border-bottom: 1px solid #e3e7eb; }
th:nth-child(-n+2), td:nth-child(-n+2) { text-align: left; }
#ops tbody tr { cursor: pointer; }
tbody tr:hover { background: #eef4fa; }
select { font: inherit; max-width: 100%; }
)css";

/// Colours the tile map. It expects `loads`, with one entry per option of the menu, and `tileMemory`.
inline constexpr std::string_view page_script = R"js(
const [choice, measure] = ['choice', 'measure'].map(id => document.getElementById(id));
function shown(bytes) {
    const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 3);
    return (bytes / 1024 ** power).toFixed(power ? 1 : 0) + ' ' + ['B', 'KiB', 'MiB', 'GiB'][power];
}
function paint() {
    const {peak, exchanged} = loads[choice.selectedIndex];
    const values = measure.selectedIndex === 0 ? peak : exchanged;
    const top = values.reduce((a, b) => Math.max(a, b), measure.selectedIndex === 0 ? tileMemory : 1);
    document.querySelectorAll('#tiles rect').forEach((cell, tile) => {
        const used = tile < values.length;
        cell.style.fill = used ? `hsl(208, 70%, ${82 - 60 * values[tile] / top}%)` : '';
        cell.firstChild.textContent = `tile ${tile}: ` +
            (used ? `held ${shown(peak[tile])}, exchanged ${shown(exchanged[tile])}` : 'unused');
    });
    document.getElementById('top').textContent = shown(top);
    document.getElementById('used').textContent = values.length;
}
choice.onchange = measure.onchange = paint;
document.querySelectorAll('#ops tbody tr').forEach((row, index) => row.onclick = () => {
    choice.selectedIndex = index + 1;
    paint();
    choice.scrollIntoView({block: 'nearest'});
});
paint();
)js";

}  // namespace tilegrad::detail
