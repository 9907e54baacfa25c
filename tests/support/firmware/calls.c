/* All that a firmware can call, and no more, so that its size is the header's. */
#include "pump.h"

pump_t model;

void init(pump_t *m) { pump_init(m); }
int predict(const pump_t *m, const float *x) { return pump_predict(m, x); }
float confidence(const pump_t *m, const float *x) { return pump_confidence(m, x); }
int learn(pump_t *m, const float *x, int label) { return pump_learn(m, x, label); }
float category(int feature, const char *name) { return pump_category(feature, name); }
const char *label_name(int label) { return pump_label_name(label); }
const char *feature_name(int feature) { return pump_feature_name(feature); }
