// Defines the Loops of the instruction set that TIEBREAK_TARGET names.
//
// The linker keeps one copy of an inline function, and might keep the one with instructions that
// the processor lacks. So the headers in this folder define everything in the target's namespace,
// and call nothing from outside it but C functions and what is always inlined.
#pragma once

#include "cpu/simd/extremes.h"
#include "cpu/simd/filter.h"
#include "cpu/simd/float_folds.h"
#include "cpu/simd/integer_folds.h"
#include "cpu/simd/keys.h"
#include "cpu/simd/network.h"

namespace tiebreak::cpu::TIEBREAK_TARGET {

const Loops kLoops = {
    {survey_wide, encode, decode, indices, survey, digits, sort_group, find_tie, count_nans, filter,
     list_least},
    {fold_floats, fold_integers, fold_extremes, add_weighted},
};

}  // namespace tiebreak::cpu::TIEBREAK_TARGET
