// The CTC recursion over one sequence. A vector holds neighbouring pairs of states.
#include "cpu/team.h"

#include "math/sequences/ctc_loss.h"

enum {
    TABLE_BYTES = 512 * 1024, // filling it again from L2 is faster than keeping more in memory
    STREAMED_FROM_BYTES = 12 << 20,
    STREAMED_FROM_CLASSES = 256,
    CLASSES_PER_SINGLE_READ = 32, // converting one logit alone costs as much as this many together
};

enum { BLANK_MANTISSAS, BLANK_EXPONENTS, LABEL_MANTISSAS, LABEL_EXPONENTS, STATE_ROWS };
enum { AT_BLANK, AT_LABEL, AT_LABEL_BEFORE, OCCUPANCY, POSTERIOR_ROWS };

// The first and the last pair of a range.
typedef struct {
    int64_t low, high;
} pair_range;

typedef struct {
    team *own;
    const sequence_job *job;
    const target_sequence *sequence;
    view logits, grad; // one frame of each
    bool reads_directly, writes_directly, streams;
    real scale;
    int64_t pitch; // of a row of pairs, with one spare vector for the pair before or after
    int64_t segment_frames, segments;

    int64_t *classes; // of the labels, and then the blank
    real *may_skip;   // 1 or 0
    real *states, *posterior, *checkpoints, *table;
    real *maxima, *exp_sums; // of each frame
    real *frame;
} sequence_work;

// Without memory, it only counts.
static int64_t lay_out(sequence_work *w, char *memory) {
    int64_t frames = w->sequence->frames;
    w->pitch = round_up(w->sequence->length + 1, LANES) + LANES;
    int64_t row_bytes = saturated_product(w->pitch, sizeof(real));
    w->segment_frames = frames_in_segment(frames, 2 * row_bytes, TABLE_BYTES);
    w->segments = w->job->emits ? divide_up(frames, w->segment_frames) : 0;
    int64_t used = 0;
    w->classes = take_rows(memory, &used, w->pitch, sizeof *w->classes);
    w->may_skip = take_rows(memory, &used, 1, row_bytes);
    w->states = take_rows(memory, &used, STATE_ROWS, row_bytes);
    w->posterior = take_rows(memory, &used, POSTERIOR_ROWS, row_bytes);
    w->maxima = take_rows(memory, &used, frames, sizeof(real));
    w->exp_sums = take_rows(memory, &used, frames, sizeof(real));
    w->frame = take_rows(memory, &used, w->job->classes, sizeof(real));
    w->checkpoints = take_rows(memory, &used, STATE_ROWS * larger(w->segments - 1, 0), row_bytes);
    w->table = take_rows(memory, &used, w->segments ? 2 * w->segment_frames : 0, row_bytes);
    return used;
}

static int64_t working_bytes(const sequence_job *job, const target_sequence *sequence) {
    sequence_work w;
    w.job = job;
    w.sequence = sequence;
    return lay_out(&w, NULL);
}

// Returns whether its frames are runs of aligned reals.
static bool describe_frame(view *frame, frame_rows array, int64_t classes) {
    view_of_row(frame, array.first, classes);
    uintptr_t steps = (uintptr_t)(array.frame_stride | array.sequence_stride);
    return frame->type == REAL_DTYPE && view_is_run(frame) &&
           ((uintptr_t)array.first.data | steps) % sizeof(real) == 0;
}

// A frame's logits: all of them, or at least those that the target uses.
INLINE const real *read_frame(sequence_work *w, int64_t t, bool all) {
    row_values row = frame_of(w->job->logits, w->sequence->number, t);
    if (w->reads_directly)
        return (const real *)row.data;
    w->logits.data = row.data;
    if (all || (w->sequence->length + 1) * CLASSES_PER_SINGLE_READ > w->job->classes)
        read_reals(kernels_for(REAL_DTYPE), (char *)w->frame, &w->logits, 0, w->job->classes);
    else
        for (int64_t i = 0; i <= w->sequence->length; i++)
            w->frame[w->classes[i]] = (real)value_at(row, w->classes[i]);
    return w->frame;
}

static void read_labels(sequence_work *w) {
    for (int64_t i = 0; i < w->pitch; i++) {
        w->classes[i] = class_of_pair(w->job, *w->sequence, i);
        w->may_skip[i] = i > 0 && w->classes[i] != w->classes[i - 1] ? 1 : 0;
    }
}

static void find_frame_stats(sequence_work *w, int64_t t) {
    if (w->job->use_softmax) {
        row_values stats = frame_of(w->job->stats, w->sequence->number, t);
        w->maxima[t] = (real)value_at(stats, STAT_MAX);
        w->exp_sums[t] = (real)value_at(stats, STAT_REST);
        return;
    }
    const real *x = read_frame(w, t, false);
    lane max = K(-REAL_MAX);
    for (int64_t i = 0; i <= w->sequence->length; i += LANES)
        max = larger_log_score(max, gather(x, w->classes + i));
    w->maxima[t] = max_lanes(max);
    w->exp_sums[t] = 0;
}

static total sum_frame_terms(sequence_work *w) {
    total sum = {0};
    for (int64_t t = 0; t < w->sequence->frames && keeps_going(w->own, LANES * w->pitch);
         t += LANES) {
        int count = (int)smaller(LANES, w->sequence->frames - t);
        for (int i = 0; i < count; i++)
            find_frame_stats(w, t + i);
        lane max = load_partial(w->maxima + t, count);
        lane terms = frame_term(w->job->use_softmax, max, load_partial(w->exp_sums + t, count));
        store_partial(w->maxima + t, count, capped_maximum(max, w->job->use_softmax));
        for (int i = 0; i < count; i++)
            total_add(&sum, terms[i]);
    }
    return sum;
}

// Counts a frame's work. Once it is false, the sequence's results do not matter.
INLINE bool goes_on(const sequence_work *w) {
    return keeps_going(w->own, 4 * w->pitch + w->job->classes);
}

// The forward pass

// `mantissas` is a row of `states`, whose spare vector comes first.
INLINE real *state_at(const sequence_work *w, int mantissas, int64_t pair) {
    return w->states + mantissas * w->pitch + LANES + pair;
}

static void start_states(sequence_work *w) {
    for (int64_t i = -LANES; i <= w->sequence->length; i += LANES) {
        extended zero = {K(1), K(EXPONENT_OF_ZERO)};
        store_extended(state_at(w, BLANK_MANTISSAS, i), w->pitch, zero);
        store_extended(state_at(w, LABEL_MANTISSAS, i), w->pitch, zero);
    }
    *state_at(w, BLANK_EXPONENTS, 0) = 0;
}

// Last to first, so that each pair still sees the old label before it.
INLINE void advance_frame(sequence_work *w, int64_t t, pair_range pairs, real *shares) {
    const real *x = read_frame(w, t, false);
    const int64_t pitch = w->pitch;
    const int64_t *classes = w->classes;
    const real *may_skip = w->may_skip;
    real *blanks = state_at(w, BLANK_MANTISSAS, 0);
    real *labels = state_at(w, LABEL_MANTISSAS, 0);
    lane max = splat(w->maxima[t]);
    extended blank_score = class_score(splat(x[w->job->blank]), max);
    for (int64_t i = pairs.high & -LANES; i + LANES > pairs.low; i -= LANES) {
        state_pair own = {load_extended(blanks + i, pitch), load_extended(labels + i, pitch)};
        entry_shares entered;
        own = step_forward(own, load_extended(labels + i - 1, pitch),
                           greater(load(may_skip + i), K(0)), blank_score,
                           class_score(gather(x, classes + i), max), t, &entered);
        store_extended(blanks + i, pitch, own.blank);
        store_extended(labels + i, pitch, own.label);
        if (shares) {
            store(shares + i, entered.blank);
            store(shares + pitch + i, entered.label);
        }
    }
}

INLINE real *shares_of(const sequence_work *w, int64_t frame_in_segment) {
    return w->table + 2 * w->pitch * frame_in_segment;
}

// Takes the frames from `first` up to `end`, but only the pairs that a path can have reached, and
// from which it can reach `goal` by frame `goal_frame`. One pair more is for the backward pass.
static void advance(sequence_work *w, int64_t first, int64_t end, pair_range goal,
                    int64_t goal_frame, bool fills_table) {
    for (int64_t t = first; t < end && goes_on(w); t++) {
        pair_range pairs = {larger(goal.low - (goal_frame - t), 0), smaller(goal.high, t + 1)};
        if (fills_table)
            advance_frame(w, t, pairs, shares_of(w, t - first));
        else
            advance_frame(w, t, pairs, NULL);
    }
}

// A path ends on the last label, or on the blank after it.
static pair_range last_pairs(const sequence_work *w) {
    return (pair_range){larger(w->sequence->length - 1, 0), w->sequence->length};
}

static void copy_states(const sequence_work *w, int64_t segment, bool saves) {
    real *checkpoint = w->checkpoints + segment * STATE_ROWS * w->pitch;
    memcpy(saves ? checkpoint : w->states, saves ? w->states : checkpoint,
           STATE_ROWS * (size_t)w->pitch * sizeof(real));
}

// Leaves the last segment's shares in the table, and returns the probability of all paths.
static extended run_forward(sequence_work *w, lane *share_of_last_label) {
    int64_t frames = w->sequence->frames;
    int64_t t = 0;
    start_states(w);
    for (int64_t segment = 0; segment < w->segments - 1 && goes_on(w);
         segment++, t += w->segment_frames) {
        copy_states(w, segment, true);
        advance(w, t, t + w->segment_frames, last_pairs(w), frames - 1, false);
    }
    advance(w, t, frames, last_pairs(w), frames - 1, w->job->emits);
    const real *blank = state_at(w, BLANK_MANTISSAS, w->sequence->length);
    const real *label = state_at(w, LABEL_MANTISSAS, w->sequence->length - 1);
    return add_extended((extended){splat(*blank), splat(blank[w->pitch])},
                        (extended){splat(*label), splat(label[w->pitch])}, share_of_last_label);
}

// The backward pass

INLINE real *posterior_row(const sequence_work *w, int row) {
    return w->posterior + row * w->pitch;
}

static void emit_probabilities(sequence_work *w, int64_t t, real *to) {
    int64_t classes = w->job->classes;
    if (!w->job->use_softmax) {
        memset(to, 0, (size_t)classes * sizeof(real));
        return;
    }
    const real *x = read_frame(w, t, true);
    lane max = splat(w->maxima[t]);
    lane exp_sum = splat(w->exp_sums[t]);
    lane scale = splat(w->scale);
    int64_t c = 0;
    for (; c + LANES <= classes; c += LANES)
        store(to + c, scaled_probability(load(x + c), max, exp_sum, scale));
    int rest = (int)(classes - c);
    if (rest)
        store_partial(to + c, rest,
                      scaled_probability(load_partial(x + c, rest), max, exp_sum, scale));
}

static void emit_frame(sequence_work *w, int64_t t, pair_range pairs, real blanks, real labels) {
    const kernel_set *kernels = kernels_for(REAL_DTYPE);
    w->grad.data = frame_of(w->job->grad, w->sequence->number, t).data;
    real *to = w->writes_directly && !w->streams ? (real *)w->grad.data : w->frame;
    emit_probabilities(w, t, to);
    real factor = posterior_factor(w->scale, blanks, labels);
    const real *occupancy = posterior_row(w, OCCUPANCY);
    for (int64_t i = pairs.low, end = smaller(pairs.high + 1, w->sequence->length); i < end; i++)
        to[w->classes[i]] -= factor * occupancy[i];
    to[w->job->blank] -= factor * blanks;
    if (w->streams)
        kernels->tiles->stream(w->grad.data, (char *)to, w->job->classes * (int64_t)sizeof(real));
    else if (!w->writes_directly)
        write_reals(kernels, &w->grad, 0, w->job->classes, (char *)to);
}

// Emits frame t and takes the posterior to the frame before. The posterior is 0 outside `pairs`,
// which are whole vectors, and usually few. Returns that range for the frame before.
static pair_range propagate_posterior(sequence_work *w, int64_t t, pair_range pairs,
                                      const real *shares) {
    const int64_t pitch = w->pitch;
    const real *may_skip = w->may_skip;
    real *rows = w->posterior;
    lane blanks = K(0);
    lane labels = K(0);
    pair_range occupied = {pairs.high, 0};
    for (int64_t i = pairs.low; i < pairs.high; i += LANES) {
        lane blank = load(rows + AT_BLANK * pitch + i);
        lane label =
            load(rows + AT_LABEL * pitch + i) + load(rows + AT_LABEL_BEFORE * pitch + i + 1);
        posterior_parts earlier =
            step_backward(blank, label, greater(load(may_skip + i), K(0)),
                          (entry_shares){load(shares + i), load(shares + pitch + i)});
        store(rows + AT_BLANK * pitch + i, earlier.blank);
        store(rows + AT_LABEL * pitch + i, earlier.label);
        store(rows + AT_LABEL_BEFORE * pitch + i, earlier.label_before);
        store(rows + OCCUPANCY * pitch + i, label);
        blanks += blank;
        labels += label;
        if (any_lane(differs(blank + label, K(0))))
            occupied = (pair_range){smaller(occupied.low, i), i + LANES - 1};
    }
    emit_frame(w, t, occupied, sum_lanes(blanks), sum_lanes(labels));
    if (occupied.low > 0 && rows[AT_LABEL_BEFORE * pitch + occupied.low] != 0)
        occupied.low -= LANES;
    return occupied;
}

static void run_backward(sequence_work *w, real share_of_last_label) {
    int64_t length = w->sequence->length;
    memset(w->posterior, 0, POSTERIOR_ROWS * (size_t)w->pitch * sizeof(real));
    posterior_row(w, AT_BLANK)[length] = 1 - share_of_last_label;
    posterior_row(w, AT_LABEL_BEFORE)[length] = share_of_last_label;
    pair_range pairs = {last_pairs(w).low & -LANES, length | (LANES - 1)};
    for (int64_t segment = w->segments - 1; segment >= 0 && goes_on(w); segment--) {
        int64_t first = segment * w->segment_frames;
        int64_t end = smaller(first + w->segment_frames, w->sequence->frames);
        if (segment < w->segments - 1) {
            copy_states(w, segment, false);
            advance(w, first, end, pairs, end - 1, true);
        }
        for (int64_t t = end - 1; t >= first && goes_on(w); t--)
            pairs = propagate_posterior(w, t, pairs, shares_of(w, t - first));
    }
    finish_streaming();
}

// Gives the loss and, if that is finite, writes the gradient of the sequence's frames.
static bool run_recursion(team *own, const sequence_job *job, const target_sequence *sequence,
                          double scale, double *loss) {
    if (has_too_many_frames(sequence->frames))
        return false;
    sequence_work w;
    w.own = own;
    w.job = job;
    w.sequence = sequence;
    w.scale = (real)scale;
    w.reads_directly = describe_frame(&w.logits, job->logits, job->classes);
    w.writes_directly = describe_frame(&w.grad, job->grad, job->classes);
    w.streams =
        w.writes_directly && job->classes >= STREAMED_FROM_CLASSES &&
        job->frames * job->sequences * job->classes >= STREAMED_FROM_BYTES / (int)sizeof(real);
    lay_out(&w, own->memory);
    read_labels(&w);
    total terms = sum_frame_terms(&w);
    *loss = NAN;
    if (has_nan_term(terms))
        return true;
    lane share_of_last_label;
    extended all = run_forward(&w, &share_of_last_label);
    if (is_out_of_range(all.exponent[0], terms))
        return false;
    *loss = sequence_loss(terms, all.mantissa[0], all.exponent[0], job->use_softmax, job->compute);
    if (job->emits && *loss < INFINITY)
        run_backward(&w, share_of_last_label[0]);
    return true;
}

static void fill_gradient(const sequence_job *job, int64_t number, int64_t first, int64_t end,
                          double value) {
    if (first == end)
        return;
    row_values row = frame_of(job->grad, number, first);
    view frames = {row.data,
                   row.type,
                   false,
                   HOST,
                   2,
                   {end - first, job->classes},
                   {job->grad.frame_stride, row.stride}};
    char values[TILE_BYTES];
    int64_t size = dtype_size(row.type);
    int64_t count = view_size(&frames);
    int64_t step = smaller(count, TILE_BYTES / size);
    store_element(values, row.type, row.swapped, value);
    for (int64_t filled = 1; filled < step; filled *= 2)
        memcpy(values + filled * size, values, (size_t)(filled * size));
    for (int64_t done = 0; done < count; done += step)
        scatter_bytes(&frames, done, smaller(step, count - done), values);
}

static bool run(team *own, const sequence_job *job, const target_sequence *sequence, double scale,
                double *loss) {
    *loss = loss_from_lengths(job, *sequence);
    if (needs_recursion(job, *sequence) && !run_recursion(own, job, sequence, scale, loss))
        return false;
    if (!job->emits || !keeps_going(own, 0))
        return true;
    if (!(*loss < INFINITY))
        fill_gradient(job, sequence->number, 0, sequence->frames,
                      gradient_without_paths(*loss, upstream_of(job, *sequence)));
    fill_gradient(job, sequence->number, sequence->frames, job->frames, 0);
    return true;
}

const sequence_kernels KERNEL_TABLE(ctc) = {working_bytes, run};
