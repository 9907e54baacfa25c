/* Runs pump.h over the rows of the file "rows", and writes what happened to "answers".
 * With -DSNAPSHOTS, the model follows each answer.
 */
#include <stdio.h>

#include "pump.h"

#ifdef CORTEX_M4
#include "cortex_m4.h"
#else
#define MEASURE(cost, call) ((cost) = 0, call)
#define stack_used() 0
#endif

static pump_t model;
static struct {
    int label; /* one that is no place in the labels only asks */
    float x[PUMP_FEATURES];
} row;
static struct {
    int label;
    float confidence;
    int learned, predicting, learning, stack;
} answer;

int main(void)
{
    /* Through these, the calls cannot be merged with each other or with what measures them. */
    int (*volatile predict)(const pump_t *, const float *) = pump_predict;
    float (*volatile confidence)(const pump_t *, const float *) = pump_confidence;
    int (*volatile learn)(pump_t *, const float *, int) = pump_learn;
    FILE *rows = fopen("rows", "rb"), *answers = fopen("answers", "wb");

    pump_init(&model);
    while (fread(&row, sizeof row, 1, rows)) {
        answer.confidence = confidence(&model, row.x);
        MEASURE(answer.predicting, answer.label = predict(&model, row.x));
        MEASURE(answer.learning, answer.learned = learn(&model, row.x, row.label));
        answer.stack = stack_used();
        fwrite(&answer, sizeof answer, 1, answers);
#ifdef SNAPSHOTS
        fwrite(&model, sizeof model, 1, answers);
#endif
    }
    return fclose(rows) || fclose(answers);
}
