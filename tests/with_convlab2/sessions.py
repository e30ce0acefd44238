"""Builds ConvLab-2's sessions and environments, as its tutorials do."""

from convlab2.dialog_agent import BiSession, PipelineAgent
from convlab2.dialog_agent.env import Environment
from convlab2.dst.rule.multiwoz import RuleDST
from convlab2.evaluator.multiwoz_eval import MultiWozEvaluator


def create_agents(policy, user):
    system = PipelineAgent(None, RuleDST(), policy, None, "sys")
    return system, PipelineAgent(None, None, user, None, "user")


def create_session(policy, user):
    return BiSession(*create_agents(policy, user), None, MultiWozEvaluator())


def run_dialogue(session, **kwargs):
    """Run one dialogue of a `BiSession`. Return the system turns that the user received."""
    session.init_session(**kwargs)
    system_turns, done = [[]], False
    while done is not True:
        acts, _, done, _ = session.next_turn(system_turns[-1])
        system_turns.append(acts)
    return system_turns[1:-1]


def create_environment(user, evaluator=True):
    user_agent = PipelineAgent(None, None, user, None, "user")
    return Environment(None, user_agent, None, RuleDST(), evaluator and MultiWozEvaluator())


def run_episode(env, predict):
    """Run one episode of an `Environment`. Return the system turns and the rewards."""
    state, system_turns, rewards, done = env.reset(), [], [], False
    while not done:
        system_turns.append(predict(state))
        state, reward, done = env.step(system_turns[-1])
        rewards.append(reward)
    return system_turns, rewards


def predict_no_offer(state):
    """Return acts that make the user end the dialogue or reach the turn limit."""
    return [["NoOffer", state["user_action"][0][1], "none", "none"]]


def run_sampler_worker(env, queue):
    """Fail three episodes, and put their goals on `queue`."""
    goals = []
    for _ in range(3):
        run_episode(env, predict_no_offer)
        goals.append(str(env.evaluator.goal))
    queue.put(goals)
