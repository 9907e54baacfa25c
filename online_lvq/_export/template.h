/* A classifier that goes on learning, written by online_lvq. It is C99 and C++, and allocates nothing.
 *
 *   static lvq_t model;                      plain data: copy it to flash to keep what was learned
 *   lvq_init(&model);                        start from the exported model
 *   int label = lvq_predict(&model, x);      x: a float for each feature, NAN where missing
 *   float p = lvq_confidence(&model, x);     the chance that this answer is right
 *   lvq_learn(&model, x, label);             label: a place among the labels
 *
 * The names are just below, and the functions to call are at the end.
 */
#ifndef LVQ_H_INCLUDED
#define LVQ_H_INCLUDED

#include <math.h>

#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "-ffast-math would hide missing and bad values from this model; add -fno-finite-math-only"
#endif

typedef struct {
    int feature;
    const char *name;
} lvq_category_t;

$names

$settings

enum { LVQ_NUMBER, LVQ_FIXED_RANGE, LVQ_CATEGORY };
enum { LVQ_IDENTITY, LVQ_SIGMOID, LVQ_SOFT_PLUS, LVQ_SWISH };

#define LVQ_LARGEST 1e30f       /* a larger value is a bad one */
#define LVQ_TINY 1e-20f         /* a squared distance that counts as none */
#define LVQ_FAR 5.5f            /* in widths from the middle of a range */
#define LVQ_MEMORY 512          /* the values that count as recent */
#define LVQ_QUIET 250           /* samples after which an unused prototype counts as quiet */
#define LVQ_LONGEST 65535u      /* where counts of samples stop */
#define LVQ_PROVEN 20.0f        /* a class with fewer wins, among prototypes that are not quiet, is rare */
#define LVQ_MOST_WINS 50.0f     /* so that an old model adapts as fast as a young one */
#define LVQ_NARROW_WIN (-0.65f) /* while there is room, a sample with a larger mu becomes a prototype */
#define LVQ_CLEAR_LOSS 0.3f     /* and when there is none. A nearer miss is mended by the step. */

typedef struct {
    float low, high; /* low is the larger until the first value comes */
    float mean, deviation;
    float last, before_last;
    float recent_low, recent_high, n_recent;
    float suspicion; /* how many of about the last 50 values lay well outside */
    short far_lead;  /* the recent values that lay far out, less the others */
    short far_label; /* their label: -1 for none, and LVQ_LABELS for several */
} lvq_range_t;

typedef struct {
    float position[LVQ_FEATURES];
    float wins;
    unsigned short idle; /* samples of its class since it was the nearest of them */
    unsigned short age;  /* samples of any class since then */
    int label;
} lvq_prototype_t;

typedef struct {
    unsigned short stamp; /* LVQ_STAMP, unless these bytes are from another export or from blank flash */
    short n_prototypes;
    float handicap[2];    /* for being idle, and for having few wins */
    float calibration[2]; /* an answer's log-odds: at a tie, and for each unit of its lead */
    float relevance[LVQ_AXES];
    lvq_range_t ranges[LVQ_FEATURES];
    lvq_prototype_t prototypes[LVQ_PROTOTYPES];
} lvq_t;

/* The sample at hand. */
typedef struct {
    float value[LVQ_FEATURES];      /* NAN where missing */
    float scale[LVQ_FEATURES];      /* 0 where values are only equal or not */
    float distance[LVQ_PROTOTYPES]; /* squared */
    int n_values, n_bad, n_unusual;
} lvq_sample_t;

/* The nearest prototypes of one class and of any other, or -1, and their distances. */
typedef struct {
    int plus, minus;
    float d_plus, d_minus;
} lvq_winners_t;

$tables

/* Arithmetic. Nothing here depends on a maths library's rounding, so every chip gives the same answers. */

static inline float lvq_least(float a, float b) { return a < b ? a : b; }
static inline float lvq_most(float a, float b) { return a > b ? a : b; }
static inline float lvq_size(float value) { return lvq_most(value, -value); }
static inline float lvq_clip(float v, float low, float high) { return lvq_least(lvq_most(v, low), high); }

static inline float lvq_exp(float z) /* for z of 0 or more */
{
    float small = lvq_least(z, 40.0f) / 64.0f;
    float power = 1.0f + small * (1.0f + small / 2.0f * (1.0f + small / 3.0f));
    for (int i = 0; i < 6; i++) power *= power;
    return power;
}

static inline float lvq_sigmoid(float z)
{
    float lesser = 1.0f / (1.0f + lvq_exp(lvq_size(z)));
    return z < 0.0f ? lesser : 1.0f - lesser;
}

/* Ranges: a running min/max that a glitch cannot stretch. */

/* Move to the recent values if they are far narrower, or if classes now meet far away, as in other units. */
static inline void lvq_review(lvq_range_t *range)
{
    float recent_width = range->recent_high - range->recent_low;
    int narrower = 16.0f * recent_width < range->high - range->low;
    int elsewhere = range->far_lead > 0 && range->far_label == LVQ_LABELS;
    if (recent_width > 0.0f && (narrower || elsewhere)) {
        range->low = range->recent_low;
        range->high = range->recent_high;
    }
    range->n_recent = 0.0f;
}

static inline void lvq_track(lvq_range_t *range, float value, int label)
{
    /* The median of the last three values is never a lone spike. */
    float median = lvq_clip(value, lvq_least(range->last, range->before_last),
                            lvq_most(range->last, range->before_last));
    float width = range->high - range->low;
    float excess = lvq_most(range->low - value, value - range->high);
    int suspect = excess > width, far_out = excess > (LVQ_FAR - 0.5f) * width, stuck = value == range->last;

    range->suspicion = 0.98f * range->suspicion + (suspect ? 1.0f : 0.0f);
    if (width == 0.0f || !suspect || (range->suspicion > 5.0f && !far_out && !stuck)) {
        float taken = width == 0.0f ? median : lvq_clip(value, range->low - width, range->high + width);
        range->low = lvq_least(range->low, taken);
        range->high = lvq_most(range->high, taken);
    }
    if (range->n_recent == 0.0f) {
        range->recent_low = range->recent_high = median;
        range->far_lead = 0;
        range->far_label = -1;
    }
    range->recent_low = lvq_least(range->recent_low, median);
    range->recent_high = lvq_most(range->recent_high, median);
    range->far_lead = (short)(range->far_lead + (far_out && !stuck ? 1 : -1));
    if (far_out && range->far_label != label) {
        range->far_label = (short)(range->far_label < 0 ? label : LVQ_LABELS);
    }
    range->before_last = range->last;
    range->last = value;
    range->n_recent += 1.0f;
    if (range->n_recent >= LVQ_MEMORY) lvq_review(range);
}

static inline void lvq_track_ranges(lvq_t *model, const lvq_sample_t *sample, int label)
{
    for (int j = 0; j < LVQ_FEATURES; j++) {
        lvq_range_t *range = &model->ranges[j];
        float value = sample->value[j];
        if (isnan(value) || lvq_kinds[j] == LVQ_CATEGORY) continue;
        if (range->low > range->high) {
            range->low = range->high = range->mean = range->last = range->before_last = value;
            for (int k = 0; k < model->n_prototypes; k++) model->prototypes[k].position[j] = value;
        }
        if (lvq_kinds[j] == LVQ_NUMBER) lvq_track(range, value, label);
        value = lvq_clip(value, range->low, range->high);
        range->mean += (value - range->mean) / LVQ_MEMORY;
        range->deviation += (lvq_size(value - range->mean) - range->deviation) / LVQ_MEMORY;
    }
}

/* Distances. */

static inline void lvq_accept(lvq_sample_t *sample, const float *x)
{
    sample->n_values = sample->n_bad = 0;
    for (int j = 0; j < LVQ_FEATURES; j++) {
        int good = x[j] >= -LVQ_LARGEST && x[j] <= LVQ_LARGEST;
        if (lvq_kinds[j] == LVQ_CATEGORY) good = x[j] >= 0.0f && x[j] < 1e7f && x[j] == (float)(long)x[j];
        sample->value[j] = good ? x[j] : (float)NAN;
        sample->n_values += good;
        sample->n_bad += !good && !isnan(x[j]);
    }
}

static inline float lvq_gap(float value, float position, float scale)
{
    if (isnan(value) || value == position) return 0.0f;
    return scale > 0.0f ? lvq_clip((value - position) * scale, -1e6f, 1e6f) : 0.5f;
}

/* From a prototype to the sample, along each axis: a feature, or a row of the exported matrix. */
static inline void lvq_gaps(const lvq_prototype_t *p, const lvq_sample_t *sample, float *gaps)
{
#if LVQ_MATRICES
    for (int a = 0; a < LVQ_AXES; a++) gaps[a] = 0.0f;
    for (int j = 0; j < LVQ_FEATURES; j++) {
        float gap = lvq_gap(sample->value[j], p->position[j], sample->scale[j]);
        for (int a = 0; a < LVQ_AXES; a++) gaps[a] += lvq_matrices[p->label % LVQ_MATRICES][a][j] * gap;
    }
#else
    for (int j = 0; j < LVQ_AXES; j++) gaps[j] = lvq_gap(sample->value[j], p->position[j], sample->scale[j]);
#endif
}

static inline float lvq_recent_wins(const lvq_t *model, int label)
{
    float wins = 0.0f;
    for (int k = 0; k < model->n_prototypes; k++) {
        const lvq_prototype_t *p = &model->prototypes[k];
        if (p->label == label && p->age < LVQ_QUIET) wins += p->wins;
    }
    return wins;
}

/* Whether the value lies far from the usual ones, where a rare class has a prototype. */
static inline int lvq_is_unusual(const lvq_t *model, int j, float value)
{
    float offset = lvq_size(value - model->ranges[j].mean);
    if (lvq_kinds[j] == LVQ_CATEGORY || !(offset > 5.0f * model->ranges[j].deviation)) return 0;
    for (int k = 0; k < model->n_prototypes; k++) {
        const lvq_prototype_t *p = &model->prototypes[k];
        int is_there = lvq_size(value - p->position[j]) < offset / 2.0f;
        if (is_there && lvq_recent_wins(model, p->label) < LVQ_PROVEN) return 1;
    }
    return 0;
}

static inline void lvq_measure(const lvq_t *model, lvq_sample_t *sample)
{
    for (int j = 0; j < LVQ_FEATURES; j++) {
        float width = model->ranges[j].high - model->ranges[j].low;
        float offset = sample->value[j] - (model->ranges[j].low + width / 2.0f);
        /* A far value's gaps shrink, so that the other features still count. */
        float reach = lvq_size(offset) / LVQ_FAR;
        sample->scale[j] = width > 1.0f / LVQ_LARGEST ? 1.0f / lvq_most(reach, width) : 0.0f;
    }
    for (int k = 0; k < model->n_prototypes; k++) {
        float gaps[LVQ_AXES], distance = 0.0f;
        lvq_gaps(&model->prototypes[k], sample, gaps);
        for (int a = 0; a < LVQ_AXES; a++) distance += model->relevance[a] * gaps[a] * gaps[a];
        sample->distance[k] = distance + LVQ_TINY;
    }
    /* Relevances are earned among the common classes, so they would hide what marks out a rare fault. */
    sample->n_unusual = 0;
    for (int j = 0; j < LVQ_FEATURES; j++) {
        if (!lvq_is_unusual(model, j, sample->value[j])) continue;
        sample->n_unusual++;
        for (int k = 0; k < model->n_prototypes; k++) {
            float gap = lvq_gap(sample->value[j], model->prototypes[k].position[j], sample->scale[j]);
            sample->distance[k] += gap * gap;
        }
    }
}

/* Answers. For a usual sample, a prototype that is idle or has few wins counts as further away. */

static inline float lvq_idleness(const lvq_prototype_t *p) { return (float)p->idle / ((float)p->idle + 20.0f); }
static inline float lvq_youth(const lvq_prototype_t *p) { return 4.0f / (p->wins + 4.0f); }

/* With a label of -1, `minus` is the nearest of all. */
static inline lvq_winners_t lvq_winners(const lvq_t *model, const lvq_sample_t *sample, int label,
                                        int handicapped)
{
    lvq_winners_t found = {-1, -1, LVQ_LARGEST, LVQ_LARGEST};
    for (int k = 0; k < model->n_prototypes; k++) {
        const lvq_prototype_t *p = &model->prototypes[k];
        float distance = sample->distance[k];
        if (handicapped && sample->n_unusual == 0) {
            distance *= lvq_exp(model->handicap[0] * lvq_idleness(p) + model->handicap[1] * lvq_youth(p));
        }
        if (p->label == label && distance < found.d_plus) {
            found.plus = k;
            found.d_plus = distance;
        } else if (p->label != label && distance < found.d_minus) {
            found.minus = k;
            found.d_minus = distance;
        }
    }
    return found;
}

/* GLVQ's mu: from -1 where `plus` surely wins, to 1 where it surely loses. */
static inline float lvq_mu(lvq_winners_t w) { return (w.d_plus - w.d_minus) / (w.d_plus + w.d_minus); }

static inline float lvq_chance(const lvq_t *model, lvq_winners_t answer)
{
    return lvq_sigmoid(model->calibration[0] - model->calibration[1] * lvq_mu(answer));
}

/* Learning. */

/* A class that is not being taught cannot win back what it loses, so it is neither pushed nor blamed. */
static inline int lvq_is_quiet(const lvq_t *model, int label) { return lvq_recent_wins(model, label) == 0.0f; }

static inline void lvq_nudge(float *value, float change, float low, float high)
{
    *value = lvq_clip(*value + change, low, high);
}

/* Fit the confidence and the handicaps to the answer that the model would have given. */
static inline void lvq_judge(lvq_t *model, const lvq_sample_t *sample, int label)
{
    lvq_winners_t w = lvq_winners(model, sample, label, 1);
    const lvq_prototype_t *plus = &model->prototypes[w.plus], *minus = &model->prototypes[w.minus];
    int right = w.d_plus < w.d_minus;
    lvq_winners_t answer = right ? w : lvq_winners(model, sample, minus->label, 1);
    float surprise = (right ? 1.0f : 0.0f) - lvq_chance(model, answer);
    float mu = lvq_mu(w), sigmoid = lvq_sigmoid(4.0f * mu);
    float rate = 0.4f * sigmoid * (1.0f - sigmoid) * (1.0f - mu * mu);

    lvq_nudge(&model->calibration[0], 0.02f * surprise, -4.0f, 4.0f);
    lvq_nudge(&model->calibration[1], -0.5f * surprise * lvq_mu(answer), 0.0f, 30.0f);
    if (sample->n_unusual > 0 || lvq_is_quiet(model, minus->label)) return;
    lvq_nudge(&model->handicap[0], rate * (lvq_idleness(minus) - lvq_idleness(plus)), 0.0f, 6.0f);
    lvq_nudge(&model->handicap[1], rate * (lvq_youth(minus) - lvq_youth(plus)), 0.0f, 6.0f);
}

/* By a share of the way to the sample. A suspected spike moves nothing, and a push stops at the range. */
static inline void lvq_move(lvq_t *model, const lvq_sample_t *sample, int k, float share)
{
    float *position = model->prototypes[k].position;
    for (int j = 0; j < LVQ_FEATURES; j++) {
        float low = model->ranges[j].low, high = model->ranges[j].high, value = sample->value[j];
        float old = position[j], width = high - low;
        if (lvq_kinds[j] == LVQ_CATEGORY || !(value >= low - width && value <= high + width)) continue;
        position[j] = old + share * (value - old);
        if (share < 0.0f) position[j] = lvq_clip(position[j], lvq_least(old, low), lvq_most(old, high));
    }
}

/* The slopes of GLVQ's cost by the two distances, times their sum, which frees them of scale. */
static inline void lvq_slopes(lvq_winners_t w, float *by_plus, float *by_minus)
{
    float near_side = LVQ_ROOTED ? sqrtf(w.d_plus) : w.d_plus;
    float far_side = LVQ_ROOTED ? sqrtf(w.d_minus) : w.d_minus;
    float both = near_side + far_side, mu = (near_side - far_side) / both;
    float sigmoid = lvq_sigmoid(LVQ_BETA * mu), slope = LVQ_BETA * sigmoid * (1.0f - sigmoid);
    if (LVQ_ACTIVATION == LVQ_IDENTITY) slope = 1.0f;
    if (LVQ_ACTIVATION == LVQ_SOFT_PLUS) slope = LVQ_BETA * sigmoid;
    if (LVQ_ACTIVATION == LVQ_SWISH) slope = sigmoid + mu * slope;
    slope *= 2.0f * ((w.d_plus + w.d_minus) / both) / both;
    *by_plus = slope * far_side / (LVQ_ROOTED ? 2.0f * near_side : 1.0f);
    *by_minus = -slope * near_side / (LVQ_ROOTED ? 2.0f * far_side : 1.0f);
}

/* They follow GLVQ's cost under LMLVQ too, whose own is least when only the quietest feature counts. */
static inline void lvq_step_relevances(lvq_t *model, const lvq_sample_t *sample, lvq_winners_t w, float rate)
{
    float plus[LVQ_AXES], minus[LVQ_AXES], by_plus, by_minus, total = 0.0f;
    lvq_slopes(w, &by_plus, &by_minus);
    lvq_gaps(&model->prototypes[w.plus], sample, plus);
    lvq_gaps(&model->prototypes[w.minus], sample, minus);
    for (int a = 0; a < LVQ_AXES; a++) {
        float slope = (by_plus * plus[a] * plus[a] + by_minus * minus[a] * minus[a]) / (w.d_plus + w.d_minus);
        float change = lvq_clip(rate * (model->relevance[a] + 0.15f / LVQ_AXES) * slope, -0.5f, 0.5f);
        model->relevance[a] *= 1.0f - change + change * change / 2.0f;
        model->relevance[a] += 1e-5f / LVQ_AXES; /* so that an ignored feature can come back */
        total += model->relevance[a];
    }
    for (int a = 0; a < LVQ_AXES; a++) model->relevance[a] /= total;
}

static inline void lvq_push(lvq_t *model, const lvq_sample_t *sample, int k, float share)
{
    if (lvq_is_quiet(model, model->prototypes[k].label)) return;
    lvq_move(model, sample, k, lvq_clip(share, -1.0f, 1.0f) / 2.0f);
}

/* Each step pushes, and returns the share by which to pull. */
static inline float lvq_step_glvq(lvq_t *model, const lvq_sample_t *sample, lvq_winners_t w, float rate)
{
    float by_plus, by_minus;
    lvq_slopes(w, &by_plus, &by_minus);
    lvq_push(model, sample, w.minus, rate * by_minus);
    return rate * by_plus;
}

static inline float lvq_step_lmlvq(lvq_t *model, const lvq_sample_t *sample, lvq_winners_t w, float rate)
{
    int label = model->prototypes[w.plus].label;
    float unit = LVQ_RELATIVE_MARGIN ? w.d_plus + w.d_minus : 1.0f;
    float reach = w.d_plus + LVQ_MARGIN * unit, softness = LVQ_SOFTNESS * unit;
    float pull = 1.0f, cost = w.d_plus, steepness = 0.0f;
    for (int k = 0; k < model->n_prototypes; k++) {
        float push = (reach - sample->distance[k]) / softness;
        if (push <= 0.0f || model->prototypes[k].label == label) continue;
        pull += push;
        cost += push * push * softness / 2.0f;
        steepness += push * push * sample->distance[k];
    }
    /* Damped, so that the step cannot carry the cost below zero. */
    rate /= 1.0f + 2.0f * rate * (steepness + pull * pull * w.d_plus) / cost;
    for (int k = 0; k < model->n_prototypes; k++) {
        float push = (reach - sample->distance[k]) / softness;
        if (push > 0.0f && model->prototypes[k].label != label) lvq_push(model, sample, k, -rate * push);
    }
    return rate * pull;
}

/* Move the prototypes and the relevances, and credit or blame the nearest prototype. */
static inline void lvq_step(lvq_t *model, const lvq_sample_t *sample, lvq_winners_t w, float weight)
{
    lvq_prototype_t *plus = &model->prototypes[w.plus];
    float pull = 0.0f;
    if (w.minus >= 0) {
        if (LVQ_RELEVANCE_RATE > 0.0f) lvq_step_relevances(model, sample, w, LVQ_RELEVANCE_RATE * weight);
        pull = LVQ_LARGE_MARGIN ? lvq_step_lmlvq(model, sample, w, LVQ_RATE * weight)
                                : lvq_step_glvq(model, sample, w, LVQ_RATE * weight);
    }
    if (w.d_plus < w.d_minus) {
        /* At least enough to keep a winner near the mean of the samples that it won. */
        float averaging = lvq_least(weight, 1.0f) * lvq_least(100.0f * LVQ_RATE, 1.0f);
        pull = lvq_most(pull, averaging / (plus->wins + 1.5f));
        plus->wins = lvq_least(plus->wins + 1.0f, LVQ_MOST_WINS);
    } else if (!lvq_is_quiet(model, model->prototypes[w.minus].label)) {
        model->prototypes[w.minus].wins *= 0.9f;
    }
    lvq_move(model, sample, w.plus, lvq_clip(pull, -1.0f, 1.0f));
    plus->idle = plus->age = 0;
}

/* The budget. */

/* A free place, or that of the least worthy prototype, or -1. No class loses its last one. */
static inline int lvq_make_room(lvq_t *model)
{
    float least = LVQ_LARGEST;
    int place = -1;
    if (model->n_prototypes < LVQ_PROTOTYPES) return model->n_prototypes++;
    for (int k = 0; k < LVQ_PROTOTYPES; k++) {
        const lvq_prototype_t *p = &model->prototypes[k];
        float worth = p->wins / (1.0f + 0.03f * (float)p->idle) / (1.0f + 0.001f * (float)p->age);
        for (int other = 0; other < LVQ_PROTOTYPES && worth < least; other++) {
            if (other != k && model->prototypes[other].label == p->label) {
                least = worth;
                place = k;
            }
        }
    }
    return place;
}

/* Where the sample lacks a value, the new prototype takes that of an old one. */
static inline void lvq_insert(lvq_t *model, const lvq_sample_t *sample, int label, int neighbour)
{
    int k = lvq_make_room(model);
    if (k < 0) return;
    for (int j = 0; j < LVQ_FEATURES; j++) {
        float value = sample->value[j];
        model->prototypes[k].position[j] = isnan(value) ? model->prototypes[neighbour].position[j] : value;
    }
    model->prototypes[k].label = label;
    model->prototypes[k].wins = 1.0f;
    model->prototypes[k].idle = model->prototypes[k].age = 0;
}

static inline int lvq_is_needed(const lvq_t *model, lvq_winners_t w)
{
    if (w.plus < 0) return 1;
    if (w.d_plus <= LVQ_TINY) return 0; /* its class has a prototype on this very spot */
    if (w.minus < 0) return model->n_prototypes < LVQ_PROTOTYPES / 8;
    return lvq_mu(w) > (model->n_prototypes < LVQ_PROTOTYPES ? LVQ_NARROW_WIN : LVQ_CLEAR_LOSS);
}

/* The functions to call. */

static inline void lvq_init(lvq_t *model) { *model = lvq_exported; }

/* A place in lvq_labels, or -1 if the model lacks its stamp. A bad value counts as missing. */
static inline int lvq_predict(const lvq_t *model, const float *x)
{
    lvq_sample_t sample;
    if (model->stamp != LVQ_STAMP) return -1;
    lvq_accept(&sample, x);
    lvq_measure(model, &sample);
    return model->prototypes[lvq_winners(model, &sample, -1, 1).minus].label;
}

/* From 0 to 1, the chance that lvq_predict is right. It is 0 if every value is missing. */
static inline float lvq_confidence(const lvq_t *model, const float *x)
{
    lvq_sample_t sample;
    int label;
    lvq_accept(&sample, x);
    if (model->stamp != LVQ_STAMP || sample.n_values == 0) return 0.0f;
    lvq_measure(model, &sample);
    label = model->prototypes[lvq_winners(model, &sample, -1, 1).minus].label;
    return lvq_chance(model, lvq_winners(model, &sample, label, 1));
}

/* 1 if it learned. After a bad label, a bad value or no value, it gives 0 and nothing has changed. */
static inline int lvq_learn(lvq_t *model, const float *x, int label)
{
    lvq_sample_t sample;
    lvq_winners_t w;
    lvq_accept(&sample, x);
    if (model->stamp != LVQ_STAMP || sample.n_bad > 0 || sample.n_values == 0) return 0;
    if (label < 0 || label >= LVQ_LABELS || lvq_weights[label] <= 0.0f) return 0;
    lvq_track_ranges(model, &sample, label);
    lvq_measure(model, &sample);
    w = lvq_winners(model, &sample, label, 0);
    if (w.plus >= 0 && w.minus >= 0) lvq_judge(model, &sample, label);
    for (int k = 0; k < model->n_prototypes; k++) {
        lvq_prototype_t *p = &model->prototypes[k];
        if (p->age < LVQ_LONGEST) p->age++;
        if (p->idle < LVQ_LONGEST && p->label == label) p->idle++;
    }
    if (w.plus >= 0) lvq_step(model, &sample, w, lvq_weights[label]);
    if (lvq_is_needed(model, w)) lvq_insert(model, &sample, label, w.plus >= 0 ? w.plus : w.minus);
    return 1;
}

/* What to put in x[feature] for a category. Any that the model does not know get one further number. */
static inline float lvq_category(int feature, const char *name)
{
    float place = 0.0f;
    if (!name) return (float)NAN;
    for (const lvq_category_t *known = lvq_categories; known->feature >= 0; known++) {
        int i = 0;
        if (known->feature != feature) continue;
        while (name[i] && name[i] == known->name[i]) i++;
        if (name[i] == known->name[i]) break;
        place += 1.0f;
    }
    return place;
}

/* The names of the places, in UTF-8. Any other place has an empty one. */
static inline const char *lvq_label_name(int i) { return i >= 0 && i < LVQ_LABELS ? lvq_labels[i] : ""; }
static inline const char *lvq_feature_name(int j) { return j >= 0 && j < LVQ_FEATURES ? lvq_features[j] : ""; }

#endif
