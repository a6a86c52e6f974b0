"""DQN agent that learns to walk to the food on a small board."""

import json
import random
import sys
import time
from collections import deque

import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F

FIXED = "--fixed" in sys.argv
SIZE = 14
BATCH = 128
GAMMA = 0.95
FRAMES = 600
MOVES = [(0, 1), (1, 0), (0, -1), (-1, 0)]


class Board:
    def reset(self):
        self.me = np.random.randint(SIZE, size=2)
        self.food = np.random.randint(SIZE, size=2)
        self.t = 0
        return self.look()

    def look(self):
        planes = np.zeros((2, SIZE, SIZE), dtype=np.float32)
        planes[0, self.me[0], self.me[1]] = 1
        planes[1, self.food[0], self.food[1]] = 1
        return planes.ravel()

    def step(self, action):
        self.me = np.clip(self.me + MOVES[action], 0, SIZE - 1)
        self.t += 1
        ate = bool((self.me == self.food).all())
        return self.look(), 1.0 if ate else -0.01, ate or self.t >= 50


def make_net():
    return nn.Sequential(
        nn.Linear(2 * SIZE * SIZE, 256),
        nn.ReLU(),
        nn.Linear(256, 128),
        nn.ReLU(),
        nn.Linear(128, 4),
    )


class Agent:
    def __init__(self):
        self.q, self.target = make_net(), make_net()
        self.opt = torch.optim.Adam(self.q.parameters(), lr=1e-3)
        self.memory = deque(maxlen=20000)

    def act(self, obs, eps):
        if random.random() < eps:
            return random.randrange(4)
        with torch.no_grad():
            return self.q(torch.from_numpy(obs)).argmax().item()

    def learn(self):
        obs, act, rew, nxt, done = zip(*random.sample(self.memory, BATCH))
        if FIXED:
            obs, nxt = np.array(obs), np.array(nxt)
        obs, nxt = torch.tensor(obs), torch.tensor(nxt)  # cause
        act, rew, done = torch.tensor(act), torch.tensor(rew), torch.tensor(done)
        with torch.no_grad():
            goal = rew + GAMMA * self.target(nxt).max(1).values * ~done
        loss = F.smooth_l1_loss(self.q(obs).gather(1, act[:, None]).squeeze(1), goal)
        self.opt.zero_grad()
        loss.backward()
        self.opt.step()
        return loss.item()


if __name__ == "__main__":
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    env, agent = Board(), Agent()
    obs, loss = env.reset(), float("nan")
    t0 = time.time()
    for frame in range(BATCH + FRAMES):
        if frame % 100 == 0:
            agent.target.load_state_dict(agent.q.state_dict())
            print(f"frame {frame} loss {loss:.4f}")
        action = agent.act(obs, max(0.1, 1 - frame / FRAMES))
        nxt, reward, done = env.step(action)
        agent.memory.append((obs, action, reward, nxt, done))
        obs = env.reset() if done else nxt
        if len(agent.memory) >= BATCH:
            loss = agent.learn()
    print(f"trained in {time.time() - t0:.1f}s")
    print(json.dumps({"weights": [each.abs().sum().item() for each in agent.q.parameters()]}))
