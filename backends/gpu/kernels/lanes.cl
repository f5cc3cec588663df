// Several threads, the lanes, share each line of an (outer, line_length, inner). Lanes::run gives the arguments.

#define FOR_LINES()                                                                          \
    const int lanes = 1 << lane_bits;                                                        \
    const int group_lines = 256 >> lane_bits;                                                \
    const int lane_step = inner.by > 1 ? group_lines : 1;                                    \
    const int lane = inner.by > 1 ? THREAD >> (8 - lane_bits) : THREAD & (lanes - 1);        \
    const int first_lane = THREAD - lane * lane_step;                                        \
    Index line_group = GROUP;                                                                \
    const Index part = take_digit(&line_group, parts);                                       \
    const Index line = line_group * group_lines + (inner.by > 1 ? first_lane : THREAD >> lane_bits); \
    Index outer = line;                                                                      \
    const Index column = take_digit(&outer, inner);                                          \
    const Index line_start = outer * line_length * inner.by + column;                        \
    const Index line_end = line < lines ? line_length : 0;                                   \
    const bool leads = lane == 0 && line < lines

// The positions of this lane, and where one lies.
#define EACH_POSITION(j) for (Index j = part * lanes + lane; j < line_end; j += parts.by * lanes)
#define AT(j) (line_start + (j) * inner.by)
// Where the total of this part lies in an (outer, parts, inner).
#define PART_AT ((outer * parts.by + part) * inner.by + column)

#define PLUS(a, b) ((a) + (b))

// Gives each lane of a line the `value` of all, through a tree of two levels with a fixed order. `room` is shared,
// with 256 elements. Every thread of the group must come here.
#define COMBINE(value, room, join)                                                                     \
    room[THREAD] = value;                                                                              \
    BARRIER();                                                                                         \
    if (lane < 16) {                                                                                   \
        for (int k = lane + 16; k < lanes; k += 16) value = join(value, room[first_lane + k * lane_step]); \
        room[THREAD] = value;                                                                          \
    }                                                                                                  \
    BARRIER();                                                                                         \
    value = room[first_lane];                                                                          \
    for (int k = 1; k < LESSER(lanes, 16); ++k) value = join(value, room[first_lane + k * lane_step]); \
    BARRIER()
