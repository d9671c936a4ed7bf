// Losses of a prediction x and a real target t.
#pragma once

#include "math/losses/wrapper.h"
