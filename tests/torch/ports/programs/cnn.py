"""A convolutional network that tells rows, columns and diagonals apart."""

import torch
import torch.nn as nn
import torch.nn.functional as F
import torch.optim as optim
from torch.optim.lr_scheduler import OneCycleLR
from torch.utils.data import DataLoader, Dataset, random_split

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
EPOCHS = 10


class Strokes(Dataset):
    def __init__(self, count):
        self.labels = torch.randint(0, 3, (count,))
        self.images = 0.3 * torch.randn(count, 1, 8, 8)
        for i, (image, label) in enumerate(zip(self.images, self.labels, strict=True)):
            if label == 0:
                image[0, i % 8, :] += 1
            elif label == 1:
                image[0, :, i % 8] += 1
            else:
                image[0] += torch.eye(8).roll(i % 8, dims=1)

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return self.images[index], self.labels[index].item()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(1, 8, kernel_size=3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(8)
        self.conv2 = nn.Conv2d(8, 16, kernel_size=3, padding=1)
        self.drop = nn.Dropout2d(0.1)
        self.pool = nn.AdaptiveAvgPool2d((1, 1))
        self.fc = nn.Linear(16, 3)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(x))), 2)
        x = self.pool(F.relu(self.drop(self.conv2(x)), inplace=True))
        return F.log_softmax(self.fc(x.view(x.size(0), -1)), dim=1)


def accuracy(net, loader):
    net.eval()
    right = 0
    with torch.no_grad():
        for images, labels in loader:
            guesses = net(images.to(device)).argmax(dim=1, keepdim=True)
            right += guesses.eq(labels.to(device).view_as(guesses)).sum().item()
    return right / len(loader.dataset)


train_set, test_set = random_split(Strokes(400), [0.8, 0.2])
train_loader = DataLoader(train_set, batch_size=32, shuffle=True, num_workers=0)
test_loader = DataLoader(test_set, batch_size=50)

model = Net().to(device)
optimizer = optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=5e-4)
scheduler = OneCycleLR(optimizer, max_lr=0.2, epochs=EPOCHS, steps_per_epoch=len(train_loader))

losses = []
for epoch in range(EPOCHS):
    model.train()
    for images, labels in train_loader:
        images, labels = images.to(device), labels.to(device)
        optimizer.zero_grad()
        loss = F.nll_loss(model(images), labels)
        loss.backward()
        optimizer.step()
        scheduler.step()
        losses.append(loss.item())
    rate = scheduler.get_last_lr()[0]
    print(f"epoch {epoch}: rate {rate:.4f}, accuracy {accuracy(model, test_loader):.1%}")

torch.save(model.state_dict(), "strokes.pt")
restored = Net().to(device)
restored.load_state_dict(torch.load("strokes.pt", map_location=device, weights_only=True))
print(f"restored: accuracy {accuracy(restored, test_loader):.1%}")
