#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Writes the seeds of demangle_fuzz: a symbol or two of each scheme."""
import pathlib

SEEDS = {
    "cxx": "_ZZNK3BoxIiE4areaIJiRdEEEvDpOT_ENKUlS2_E_clES2_.isra.0.cold",
    "cxx-expression": "_ZN1acvT_IiEEDTplfp_sZT_EPFvvEA3_iM1bi",
    "cxx-long": "_ZN1aIJ" + "N1b1cILi5ES_EES0_" * 40 + "EE1fEv",
    "java": "_ZN4java4lang6String6charAtEJwi",
    "rust": "_RINvCs1xDGV85I1S7_1a1fFG0_RL1_hEuTB2_Kj9_EE.llvm.9",
    "rust-legacy": "_ZN4cart14Wheel$LT$T$GT$4turn17h0123456789abcdefE",
    "d": "_DTi16_D3app__T3BoxTS3app3BagVii3ZQs5twiceMxFNaNkMAyaQdZQg",
    "ada": "pkg__innerTKB__Oadd__tSR__2.1",
    "ocaml": "camlStdlib__List.$3e$3d_12_code",
    "go": "runtime.goexit.abi0",
}

folder = pathlib.Path(__file__).parent / "demangle"
folder.mkdir(exist_ok=True)
for name, symbol in SEEDS.items():
    (folder / name).write_text(symbol)
