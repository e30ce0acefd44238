"""Curricula, which select the goal of each training episode. Each method has one module."""

from convlab_bpl.curricula.base import Curriculum

CURRICULA = {
    "none": "convlab_bpl.curricula.base:Curriculum",
    "bpl": "convlab_bpl.curricula.bpl:BPL",
    "slot-order": "convlab_bpl.curricula.slot_order:SlotOrder",
    "cl-rule": "convlab_bpl.curricula.paced:Paced",
    "sdpl": "convlab_bpl.curricula.sdpl:SDPL",
    "acl": "convlab_bpl.curricula.acl:ACL",
    "vacl": "convlab_bpl.curricula.vacl:VACL",
    "plr": "convlab_bpl.curricula.plr.curriculum:PLR",
    "learning-progress": "convlab_bpl.curricula.learning_progress:LearningProgress",
    "short-goals": "convlab_bpl.curricula.short_goals:ShortGoals",
    "recorded": "convlab_bpl.curricula.recorded:Recorded",
}

__all__ = ["CURRICULA", "Curriculum"]
